"""The LIA RT'07 system (Fredouille and Evans), as its section 2 lists it."""

import logging

import numpy as np

from diarkit.clustering.edges import snap_to_pauses
from diarkit.clustering.lia.oracle import assign_nearest_speakers
from diarkit.clustering.lia.presegmentation import find_initial_segments
from diarkit.clustering.lia.speaker_hmm import WeightedStream
from diarkit.clustering.lia.top_down import add_speakers, resegment_speakers, tie_to_meeting_ubm
from diarkit.config import Bounds, Settings
from diarkit.core.diarization import Diarization
from diarkit.errors import InputError
from diarkit.features.transforms import append_deltas, standardize_segments
from diarkit.formats.model_file import find_model
from diarkit.models.adaptation import TiedFrames
from diarkit.models.gmm import Gmm, standardise
from diarkit.multichannel.delay_features import choose_reference_channel, estimate_segment_delays
from diarkit.pipelines.front_end import FrontEnd
from diarkit.timeline import Floats, Labels, Mask, find_label_runs, find_spans, regions_to_mask, to_activity, to_samples

log = logging.getLogger(__name__)

NORMALISED_CEPSTRUM_COUNT = 17  # the energy and 16 coefficients


def diarize(meeting: FrontEnd, bounds: Bounds) -> Diarization:
    if meeting.input.reference is not None:
        return Diarization.of(label_reference_turns(meeting))
    settings = meeting.settings.top_down
    speech = meeting.speech  # 2.1 detect speech in the sum of the channels
    cepstra, delays, delay_weight = split_streams(meeting)
    delay_streams = (
        [WeightedStream(tie_to_meeting_ubm(delays, settings.world_gaussians), delay_weight)] if delay_weight else []
    )

    def build_streams(features: Floats, ubm: Gmm | None = None) -> list[WeightedStream]:
        if delay_weight == 1:
            return delay_streams
        tied = TiedFrames(ubm, features) if ubm else tie_to_meeting_ubm(features, settings.world_gaussians)
        return [WeightedStream(tied, 1 - delay_weight), *delay_streams]

    plain_ubm, normalised_ubm = load_resegmentation_ubms(meeting.settings)
    segments = find_initial_segments(delays if delay_weight == 1 else cepstra, settings)  # 2.2 pre-segmentation
    labels = add_speakers(build_streams(cepstra), segments, bounds, settings)  # 2.3 segmentation and clustering
    if settings.resegment != "none":  # 2.3 resegmentation
        labels = resegment_speakers(
            build_streams(cepstra, plain_ubm), labels, bounds, settings.min_speaker, settings.min_distance
        )
    if settings.resegment == "twice" and delay_weight < 1:  # 2.4 post-normalisation and resegmentation
        streams = build_streams(apply_post_normalization(cepstra, labels), normalised_ubm)
        labels = resegment_speakers(streams, labels, bounds, settings.min_speaker, min_distance=0)
    return Diarization.of(to_activity(snap_to_pauses(labels, speech), speech))


def split_streams(meeting: FrontEnd) -> tuple[Floats, Floats, float]:
    """Return the cepstra and the delays of the speech frames, and the weight of the delays."""
    features = standardise(meeting.features[meeting.speech])
    delay_weight = meeting.settings.delays.delay_weight
    if delay_weight == 0:
        return features, features[:, :0], delay_weight
    cepstrum_count = 0 if delay_weight == 1 else meeting.settings.features.num_ceps
    if features.shape[1] <= cepstrum_count:
        log.warning("one channel has no delays, so the cepstra alone are used")
        delay_weight = 0
    return features[:, :cepstrum_count], features[:, cepstrum_count:], delay_weight


def apply_post_normalization(cepstra: Floats, labels: Labels) -> Floats:
    """Return 16 coefficients, the energy and their derivatives, normalised within each turn of `labels`."""
    return standardize_segments(append_deltas(cepstra[:, :NORMALISED_CEPSTRUM_COUNT], 1), find_label_runs(labels))


def load_resegmentation_ubms(settings: Settings) -> tuple[Gmm | None, Gmm | None]:
    """Return the UBMs of the two resegmentations. None means that one is trained on the meeting itself."""
    path = settings.top_down.world_model
    if settings.given.use_feats and path:
        raise InputError(f"{path}: no model is known to fit the features of --use-feats; leave out one or the other")
    if settings.given.use_feats or settings.top_down.resegment == "none" or settings.delays.delay_weight == 1:
        return None, None
    model = find_model("ubm", path)
    feature_settings = vars(settings.features)
    return Gmm(**model.get_part("plain", feature_settings)), Gmm(**model.get_part("normalised", feature_settings))


def label_reference_turns(meeting: FrontEnd) -> Mask:
    """Return the (frames, speakers) activity of section 5's oracle: the reference's segments, labelled by delays."""
    mics = meeting.audio.mic_array
    max_lag = to_samples(meeting.settings.signal.max_delay)
    log.warning("oracle experiment: the turns and the speakers' delays come from the reference")
    turns = [
        (span, turn.speaker)
        for turn in meeting.input.reference or ()
        for span in find_spans(regions_to_mask([turn[:2]], meeting.frames) & meeting.region)
    ]
    reference = choose_reference_channel(mics, meeting.speech, max_lag, meeting.settings.delays)
    delays = np.array([estimate_segment_delays(mics, reference, span, max_lag) for span, _ in turns])
    names, speakers = np.unique([speaker for _, speaker in turns], return_inverse=True)
    activity = np.zeros((meeting.frames, len(names)), bool)
    for (span, _), label in zip(turns, assign_nearest_speakers(delays, speakers), strict=True):
        activity[slice(*span), label] = True
    return activity
