"""Texts in several scripts, with the characters that tokenizers find hard."""

TEXTS = [
    "Angela Merkel met Emmanuel Macron in Paris on Tuesday, and I loved it.",
    "  José Ñúñez (ex-Nestlé)\tflew from Zürich to São Paulo…  What a dreadful trip!",
    "李明在北京大学学习，后来去了 Microsoft。",
    "Президент России посетил Казань; مرحبا بالعالم; नमस्ते दिल्ली; 서울은 한국의 수도다",
    "Zoe\u0308 🙂🙂 left New\u200b York\u00a0City for İstanbul, ﬁnally: ½ way to Straße x\U00020000y.",
    "ok",
    "The committee in Geneva wrote a long and rather tedious report for Siemens. " * 60,
]
