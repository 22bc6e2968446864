def predict(x):
    return {"y": x * 2}
