"""Imports what a command needs later while XLA compiles, which leaves Python and part of a core idle."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

_LOWERED = "/jax/core/compile/jaxpr_to_mlir_module_duration"
"""JAX reports this just before it compiles. Until then, an import would only take turns with the tracing."""


@contextmanager
def importing_while_compiling(*modules: str) -> Iterator[None]:
    import jax.monitoring

    importing = threading.Thread(target=lambda: list(map(import_module, modules)))

    def on_event(event: str, duration_secs: float, **_: Any) -> None:
        if event == _LOWERED and importing.ident is None:
            importing.start()

    jax.monitoring.register_event_duration_secs_listener(on_event)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(on_event)
