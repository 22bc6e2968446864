"""Trains and saves table models in every format, with what each library answers for some rows."""

import json
import pickle
import sys
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import skops.io
import xgboost
from sklearn import datasets
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

folder, cases = Path(sys.argv[1]), {}
iris, diabetes = datasets.load_iris(as_frame=True), datasets.load_diabetes(as_frame=True)
species = iris.target_names[iris.target]
rng = np.random.default_rng(0)
people = pd.DataFrame(
    {
        "id": np.arange(400),
        "age": np.where(rng.random(400) < 0.2, np.nan, rng.integers(18, 90, 400)),
        "city": rng.choice(["Zürich", "Oslo", "北京", None], 400),
        "floor": rng.choice([10, 20, 30], 400),
        "member": rng.random(400) < 0.5,
        "note": [
            " ".join(rng.choice(["late", "happy", "refund, please", "très bon"], 3)) for _ in range(400)
        ],
    }
)
leaves = (people.city == "Oslo") ^ people.note.str.startswith("late") ^ (people.floor == 20) | (
    people.age > 70
)
categories = people[["age", "city", "floor"]].astype({"city": "category", "floor": "category"})


def keep(name, model, rows, save=joblib.dump, answers=None):
    save(model, folder / name)
    rows = rows[:: len(rows) // 24]
    if answers is None:
        found = {"label" if hasattr(model, "classes_") else "prediction": model.predict(rows)}
        found |= {"probabilities": model.predict_proba(rows)} if hasattr(model, "predict_proba") else {}
    else:
        found = answers(rows)
    cases[name] = {"expected": {key: np.asarray(value).tolist() for key, value in found.items()}}
    if isinstance(rows, pd.DataFrame):
        turned = rows[rows.columns[::-1]]
        records = json.loads(turned.to_json(orient="records", double_precision=15))
        cases[name] |= {"csv": turned.to_csv(index=False), "inputs": records}
    else:
        cases[name]["inputs"] = np.asarray(rows).tolist()


def own_file(model, file):
    getattr(model, "booster_", model).save_model(file)


def pickled(model, file):
    file.write_bytes(pickle.dumps(model))


def compressed(model, file):
    joblib.dump(model, file, compress=3)


scaled = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(iris.data.copy(), species)
keep("scaled.joblib", scaled, iris.data)
keep("scaled.skops", scaled, iris.data, skops.io.dump)
bare = iris.data.to_numpy()
keep("forest.pkl", RandomForestClassifier(10, n_jobs=-1).fit(bare, iris.target), bare, pickled)
keep("ridge.joblib.gz", Ridge().fit(diabetes.data, diabetes.target), diabetes.data)
keep("clusters.joblib", KMeans(3).fit(bare), bare, compressed)
keep(
    "texts.joblib", make_pipeline(TfidfVectorizer(), LinearSVC()).fit(people.note, leaves), list(people.note)
)
parts = ColumnTransformer(
    [
        ("numbers", SimpleImputer(), ["age"]),
        ("words", make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["city"]),
        ("kinds", OneHotEncoder(), ["floor", "member"]),
        ("text", TfidfVectorizer(), "note"),
    ]
)
search = GridSearchCV(make_pipeline(parts, LogisticRegression()), {"logisticregression__C": [1, 9]}, cv=2)
keep("mixed.joblib", search.fit(people, leaves), people)
cities = pd.DataFrame(
    {"city": [city if isinstance(city, str) else None for city in people.city]}, dtype=object
)
encoded = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
keep("none.joblib", encoded.fit(cities.assign(floor=people.floor), leaves), cities.assign(floor=people.floor))
voters = [
    (name, make_pipeline(ColumnTransformer([("own", SimpleImputer(), [name])]), LogisticRegression()))
    for name in iris.data.columns[2:]
]
keep("voting.joblib", VotingClassifier(voters, voting="soft").fit(iris.data, species), iris.data)
keep("hist.joblib", HistGradientBoostingClassifier(max_iter=9).fit(categories, leaves), categories)

boosted = xgboost.XGBClassifier(n_estimators=9, enable_categorical=True).fit(categories, leaves)
keep("xgb_categories.ubj", boosted, categories, own_file)
keep("xgb_categories.joblib", boosted, categories)
stopped = xgboost.XGBRegressor(early_stopping_rounds=5)
stopped.fit(
    diabetes.data[:300], diabetes.target[:300], eval_set=[(diabetes.data[300:], diabetes.target[300:])]
)
keep("xgb_stopped.json", stopped, diabetes.data, own_file)
keep(
    "xgb_softmax.json",
    xgboost.XGBClassifier(objective="multi:softmax").fit(bare, iris.target),
    bare,
    own_file,
)
booster = xgboost.train({}, xgboost.DMatrix(diabetes.data, diabetes.target))
keep(
    "xgb_booster.pkl",
    booster,
    diabetes.data,
    pickled,
    lambda r: {"prediction": booster.predict(xgboost.DMatrix(r))},
)
light = lightgbm.LGBMClassifier(n_estimators=9, verbose=-1).fit(categories, leaves.astype(int))
keep("lgb_categories.txt", light, categories, own_file)
keep("lgb_categories.joblib", light, categories)
light = lightgbm.LGBMClassifier(n_estimators=9, verbose=-1).fit(iris.data, iris.target)
keep("lgb_spaces.txt", light, iris.data, own_file)
keep("lgb_spaces.joblib", light, iris.data)

(folder / "cases.json").write_text(json.dumps(cases))
joblib.dump({"model": scaled}, folder / "bundle.joblib")
skops.io.dump(make_pipeline(FunctionTransformer(json.dumps)), folder / "untrusted.skops")
