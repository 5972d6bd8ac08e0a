"""Hugging Face folders, read without torch or transformers."""

from toyfast.loaders.huggingface.folder import is_huggingface, read_huggingface

__all__ = ["is_huggingface", "read_huggingface"]
