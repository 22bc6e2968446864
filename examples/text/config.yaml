# curl localhost:8000/models/embed/predict -d '{"inputs": ["A man is eating.", "今天天气很好"]}'
models:
  embed:
    path: ../models/minilm
    inputs:
      text:
        text: {tokenizer: sentence-transformers/all-MiniLM-L6-v2, length: 128}
    outputs:
      embedding:
        steps: [mean_pool, l2_norm]
