"""The URLs that clients of OpenAI, Cohere and Jina call."""
