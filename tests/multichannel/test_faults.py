import numpy as np
import pytest
from signals import RATE, synthesize_meeting

import diarkit
from diarkit.audio.blocks import audio_from_array
from diarkit.multichannel.channel_stats import compute_channel_stats

GOOD_CHANNELS = synthesize_meeting(4)[0][:3]
EXTRA_CHANNEL = synthesize_meeting(4)[0][3]
TURNS = synthesize_meeting(4)[1]
NOISE = np.random.default_rng(0).standard_normal(len(EXTRA_CHANNEL)).astype("f")
FAULTY_CHANNELS = {
    "is silent": 0 * EXTRA_CHANNEL,
    "holds only a steady noise": 0.2 * NOISE,
    "is mostly noise": EXTRA_CHANNEL + 0.12 * NOISE,
    "is clipped": (60 * EXTRA_CHANNEL).clip(-1, 1),
    "is a copy of": -0.5 * GOOD_CHANNELS[1],
    "shares no sound": 0.3 * NOISE * np.repeat(np.random.default_rng(1).random(len(NOISE) // 800) > 0.7, 800),
}


def run_beamformer(channels, **options):
    return diarkit.beamform(np.array(channels), sample_rate=RATE, system="icsi", **options)


def find_spatial_channels(channels):
    return compute_channel_stats(
        audio_from_array(channels, RATE), np.ones(len(EXTRA_CHANNEL) // 160, bool)
    ).get_spatial_channels()


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTY_CHANNELS)
@pytest.mark.parametrize("index", [0, 3])
def test_beamform_excludes_faulty_channel(fault, index, caplog):
    if "copy" in fault:
        index = max(index, 2)  # after its original
    channels = np.insert(GOOD_CHANNELS, index, FAULTY_CHANNELS[fault], axis=0)
    np.testing.assert_allclose(run_beamformer(channels).samples, run_beamformer(GOOD_CHANNELS).samples, atol=3e-4)
    assert caplog.messages[0].startswith(f"channel {index + 1} is left out: it {fault}") and len(caplog.messages) == 1
    assert find_spatial_channels(channels) == [c for c in range(4) if c != index]


def test_beamform_corrects_inverted_polarity(caplog):
    np.testing.assert_allclose(
        np.abs(run_beamformer([*GOOD_CHANNELS, -EXTRA_CHANNEL]).samples),
        np.abs(run_beamformer([*GOOD_CHANNELS, EXTRA_CHANNEL]).samples),
        atol=1e-4,
    )
    assert caplog.messages == ["channel 4 has inverted polarity, which is corrected"]


def test_clipped_channel_is_kept_when_there_are_only_two():
    assert find_spatial_channels([FAULTY_CHANNELS["is clipped"], GOOD_CHANNELS[0]]) == [0, 1]
    assert run_beamformer([FAULTY_CHANNELS["is clipped"], GOOD_CHANNELS[0]]).reference == 1


@pytest.mark.parametrize("weights", ["equal", "snr+correlation"])
def test_beamform_keeps_level_during_dropouts(weights, caplog):
    channels = GOOD_CHANNELS.copy()
    channels[:2, 30 * RATE :] = 0
    channels[2, : 25 * RATE] = 0
    channels[0, 3 * RATE : 4 * RATE] = 0
    stopped, expected = (run_beamformer(samples, weights=weights).samples for samples in (channels, GOOD_CHANNELS))
    for part in slice(int(3.3 * RATE), int(3.7 * RATE)), slice(31 * RATE, None):
        assert stopped[part].std() == pytest.approx(expected[part].std(), rel=0.2)
    assert "channel 3 is silent for about" in caplog.text and find_spatial_channels(channels) == [0, 1]


def test_beamform_ignores_channel_that_stops_halfway():
    truncated = np.where(np.arange(len(EXTRA_CHANNEL)) < 20 * RATE, EXTRA_CHANNEL, 0)
    np.testing.assert_allclose(
        run_beamformer([*GOOD_CHANNELS, truncated]).samples, run_beamformer(GOOD_CHANNELS).samples, atol=3e-4
    )


@pytest.mark.parametrize("gain", [1, -1, 0])
def test_beamform_returns_dual_mono_unchanged(gain):
    np.testing.assert_array_equal(run_beamformer([GOOD_CHANNELS[0], gain * GOOD_CHANNELS[0]]).samples, GOOD_CHANNELS[0])


def test_faint_channel_is_amplified_unless_quantized_to_16_bits():
    np.testing.assert_allclose(
        run_beamformer(GOOD_CHANNELS[:1] / 1e5).samples,
        GOOD_CHANNELS[0] * 0.7 / np.abs(GOOD_CHANNELS[0]).max(),
        atol=2e-5,
    )
    quantized = np.rint(GOOD_CHANNELS[:1] * 300) / 32768
    np.testing.assert_array_equal(run_beamformer(quantized).samples, quantized[0])


@pytest.mark.parametrize("leak", [0, 0.03])
def test_beamform_mixes_channels_with_one_speaker_each(leak, caplog):
    sides = np.zeros((2, len(EXTRA_CHANNEL)))
    for start, end, name in TURNS:
        span = slice(int(start * RATE), int(end * RATE))
        sides[int(name == "bob"), span] = GOOD_CHANNELS[0, span]
    samples = run_beamformer((sides + leak * sides[::-1]) * [[1], [0.1]]).samples
    levels = [samples[int(start * RATE) : int(end * RATE)].std() for start, end, _ in TURNS]
    assert min(levels) > 0.4 * max(levels) and "--tracks" in caplog.text
