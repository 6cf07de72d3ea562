"""Chunks are sized by the memory that their points need."""

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow.parquet as pq
import pytest

import perfmodel as pm
from perfmodel.studies.designs import chunks
from perfmodel.studies.whatif.variants import predict_variants

WIDTH = 50_000


def sorted_rows(scales):
    """No compiler can fuse a sort away, so each point holds an array of `WIDTH` float32s."""
    return jax.vmap(lambda scale: jnp.sort(jnp.sin(scale * jnp.arange(WIDTH)))[WIDTH // 2])(scales)


def chunk_of(function, most_points):
    return chunks.compile_chunk(lambda points: jax.jit(function).trace(np.ones(points, np.float32)), most_points)


def test_light_points_get_a_full_chunk():
    assert (chunk_of(jnp.sin, 10**9).points, chunk_of(jnp.sin, 77).points) == (chunks.CPU_CHUNK_POINTS, 77)


@pytest.mark.parametrize("guess", [32, 0])
def test_heavy_points_get_a_chunk_that_fits_however_poor_the_first_guess(monkeypatch, guess):
    monkeypatch.setattr(chunks, "_ARRAYS_AT_ONCE", guess)
    chunk = chunk_of(sorted_rows, 10**9)
    assert (
        chunks.CPU_CHUNK_BYTES / 64 < chunk.points * WIDTH * 4 <= chunk.working_bytes <= 1.01 * chunks.CPU_CHUNK_BYTES
    )


def test_chunks_of_one_point_give_the_same_rows(chip, monkeypatch, tmp_path):
    rates, work = np.arange(4, 9, dtype=np.float32), pm.workload("d2d-transfer", size_bytes=10**6)
    expected = [float(pm.predict(chip.replace({"d2d.lane_rate_gbps": rate}), work).time_s) for rate in rates]
    monkeypatch.setattr(chunks, "CPU_CHUNK_BYTES", 1)
    study = {"workload": {"name": work.name, "size_bytes": 10**6}, "vary": {"d2d.lane_rate_gbps": rates}}
    swept = pq.read_table(pm.sweep(study | {"chip": "rebel100"}, tmp_path).folder / "points")
    np.testing.assert_allclose(swept["time_s"], expected, rtol=1e-5)
    np.testing.assert_allclose(predict_variants(chip, work, study["vary"]).time_s, expected, rtol=1e-5)


def test_an_array_that_no_output_needs_does_not_shrink_the_chunk():
    def last_of_a_timeline(scale):
        return jax.lax.scan(lambda cycle, _: (cycle + scale, cycle), 0.0, length=WIDTH)[0]

    assert chunk_of(jax.vmap(last_of_a_timeline), 10**9).points == chunks.CPU_CHUNK_POINTS
