"""The worker's model, on llama-cpp-python's bindings. Its Llama class would keep the scores of a whole batch."""

import ctypes
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import llama_cpp as lib
import numpy as np

from inhouse.serving.engines.worker.cache import Logits
from inhouse.serving.engines.worker.vocabulary import Vocabulary

PARTIAL = lib.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
LONGEST_PIECE = 2**14


class LlamaCppBackend:
    def __init__(self, options: Namespace) -> None:
        lib.llama_backend_init()
        model_params = lib.llama_model_default_params()
        model_params.n_gpu_layers = 0 if options.device == "cpu" else -1
        if ":" in options.device:
            model_params.split_mode = lib.LLAMA_SPLIT_MODE_NONE
            model_params.main_gpu = int(options.device.partition(":")[2])
        model_params.load_mode = lib.LLAMA_LOAD_MODE_NONE
        model = lib.llama_model_load_from_file(bytes(options.model), model_params)
        if not model:
            raise ValueError(f"llama.cpp cannot load {options.model}")
        context_params = lib.llama_context_default_params()
        context_params.n_ctx = options.context
        context_params.n_batch = options.batch
        context_params.n_ubatch = options.batch
        context_params.n_threads = context_params.n_threads_batch = options.threads
        context_params.type_k = context_params.type_v = (
            lib.GGML_TYPE_Q8_0 if options.cache_type == "q8_0" else lib.GGML_TYPE_F16
        )
        context_params.flash_attn_type = int(options.flash_attention)
        context_params.swa_full = False
        context = lib.llama_init_from_model(model, context_params)
        if not context:
            raise ValueError("llama.cpp cannot make a context")
        self._context = context
        self._memory = lib.llama_get_memory(context)
        traits = (lib.llama_model_is_hybrid, lib.llama_model_is_recurrent, lib.llama_model_n_swa)
        self._needs_checkpoints = any(has(model) for has in traits)
        self.vocabulary = _vocabulary(lib.llama_model_get_vocab(model))

    def read(self, ids: Sequence[int]) -> Logits:
        tokens = (lib.llama_token * len(ids))(*ids)
        if status := lib.llama_decode(self._context, lib.llama_batch_get_one(tokens, len(ids))):
            raise RuntimeError(f"llama_decode failed with status {status}")
        scores = lib.llama_get_logits_ith(self._context, -1)
        return np.array(np.ctypeslib.as_array(scores, (len(self.vocabulary.pieces),)))

    def checkpoint(self) -> Any:
        if not self._needs_checkpoints:
            return None
        state = (ctypes.c_uint8 * lib.llama_state_seq_get_size_ext(self._context, 0, PARTIAL))()
        lib.llama_state_seq_get_data_ext(self._context, state, len(state), 0, PARTIAL)
        return state

    def rewind(self, length: int, checkpoint: Any) -> None:
        if checkpoint is not None:
            lib.llama_state_seq_set_data_ext(self._context, checkpoint, len(checkpoint), 0, PARTIAL)
        if not lib.llama_memory_seq_rm(self._memory, 0, length, -1):
            raise RuntimeError("llama.cpp cannot wind its cache back")

    def clear(self) -> None:
        lib.llama_memory_clear(self._memory, False)


def _vocabulary(vocab: Any) -> Vocabulary:
    tokens = range(lib.llama_vocab_n_tokens(vocab))
    buffer = ctypes.create_string_buffer(LONGEST_PIECE)

    def encode(text: str) -> list[int]:
        data = text.encode(errors="replace")
        ids = (lib.llama_token * (3 * len(data) + 8))()
        return list(ids[: lib.llama_tokenize(vocab, data, len(data), ids, len(ids), False, True)])

    pieces = [
        ctypes.string_at(buffer, lib.llama_token_to_piece(vocab, at, buffer, len(buffer), 0, True)) for at in tokens
    ]
    return Vocabulary(pieces, [token for token in tokens if lib.llama_vocab_is_eog(vocab, token)], encode)
