"""The backends for scikit-learn, XGBoost and LightGBM."""
