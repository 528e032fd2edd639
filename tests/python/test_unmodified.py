"""Real models as they were exported, against onnxruntime, each at several sizes after one compile."""

import numpy as np
import pytest

import tensmith as ts
from bench.models import inputs
from bench.peers import ort
from support import assert_outputs_agree


@pytest.fixture
def load(store, device, tmp_path, monkeypatch):
    """Gives a function that runs a network on both sides, checks that they agree, and returns both results."""
    monkeypatch.setenv("TENSMITH_CACHE", str(tmp_path))

    def cached():
        return {path for path in tmp_path.rglob("*") if path.is_file()}

    def load(network):
        model, peer = ts.load(store.network(network), device=device), ort.open_session(store.network(network), 1)
        built = cached()
        assert built, "loading left nothing in the cache"

        def run(ours, theirs=None):
            got = model.run(ours)
            want = dict(zip(got, peer.run(list(got), theirs or ours), strict=True))
            assert_outputs_agree(got, want)
            assert cached() == built
            return got, want

        return run

    return load


def test_silero_vad_carries_its_state_at_both_rates(load):
    run = load("silero_vad")
    for batch, rate, chunk, context in [(1, 16000, 512, 64), (3, 8000, 256, 32)]:
        sound, states, heard = inputs.voice(batch, 31 * chunk, rate), [np.zeros((2, batch, 128), "f4")] * 2, []
        for start in range(0, 30 * chunk, chunk):
            given = {"input": sound[:, start : start + context + chunk].copy(), "sr": np.array(rate)}
            results = run(*(given | {"state": state} for state in states))
            states = [result["stateN"] for result in results]
            heard.append(results[0]["output"][0, 0])
        assert min(heard) < 0.2
        assert max(heard) > 0.8


def test_rapidocr_finds_text_on_pages_of_any_size(load):
    run = load("rapidocr")
    for size in [(1, 160, 320), (2, 96, 128)]:
        (found,) = run({"x": inputs.page(*size)})[0].values()
        assert 0.05 < (found > 0.5).mean() < 0.6


def test_piper_speaks_for_as_long_as_it_decides(load):
    run = load("piper")
    short, long = (run(inputs.phonemes(count))[0]["output"] for count in (11, 41))
    assert long.size > 2 * short.size
    assert abs(long).max() > 0.05


def test_whisper_encodes_a_batch_of_any_size(load):
    run = load("whisper_encoder")
    for batch in (1, 2):
        run({"input_features": inputs.noise((batch, 80, 3000))})


def test_distilgpt2_generates_the_same_tokens_from_its_own_cache(load):
    run = load("distilgpt2")
    # "The meaning of life is", and then "Once upon a" beside "In the morning".
    for prompts, count in [([[464, 3616, 286, 1204, 318]], 32), ([[7454, 2402, 257], [818, 262, 3329]], 8)]:
        steps, said = [inputs.decoder_step(np.array(prompts), inputs.decoder_past(len(prompts), 0))] * 2, []
        for _ in range(count):
            results = [list(result.values()) for result in run(*steps)]
            ours, theirs = (logits[:, -1:].argmax(axis=2) for logits, *_ in results)
            assert ours.tolist() == theirs.tolist()
            steps = [inputs.decoder_step(ours, present) for _, *present in results]
            said.append(ours[0, 0])
        assert len(set(said)) > 4
