"""Keeps compiled models between commands. Only the command line does this; the library changes no JAX setting."""

import os
import tempfile
import warnings
from pathlib import Path


def enable() -> None:
    """Use the user's cache folder, unless JAX has been given its own. One that can't be written is no error."""
    import jax
    import platformdirs

    if not os.environ.get("JAX_COMPILATION_CACHE_DIR"):
        folder = Path(os.environ.get("PERFMODEL_CACHE_DIR") or platformdirs.user_cache_dir("perfmodel"))
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("ignore", message="Error (reading|writing) persistent compilation cache")
