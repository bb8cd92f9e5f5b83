"""The settings as typed keywords. tests/keywords.py writes this file from their dataclasses."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

File = str | PathLike[str]


class Keywords(TypedDict, total=False):
    """The options of the command line, with `_` for `-`. None counts as not given. Times are in seconds."""

    model: File | Sequence[File] | None
    """A model from `diarkit train`, or one of each kind."""
    system: str | None
    """The system, which selects the signal, the detector and the features. One of icsi, lia, fusion, neural, or
    module:function. Default: fusion."""
    num_speakers: int | None
    """Exactly this many speakers; overrides reco2num_spk."""
    min_speakers: int | None
    """At least this many speakers."""
    max_speakers: int | None
    """At most this many speakers."""
    exclusive: bool | None
    """One speaker at a time, for ASR; icsi and lia never give more. Default: False."""
    voiceprints: File | None
    """A file from `diarkit enrol`: names the enrolled speakers."""
    oracle_segments: bool | None
    """LIA's oracle experiment: cluster the reference turns by their delays. Default: False."""
    use_feats: bool | None
    """Cluster the features in feats.scp, which may be external. Default: False."""
    use_xvectors: bool | None
    """Cluster the x-vectors in xvector.scp, which may be external. Default: False."""
    signal: Literal["beam", "sum", "best", "first"] | None
    """Delay-and-sum, the plain sum, the microphone with the best SNR, or the first. Default: beam; lia: sum."""
    weights: Literal["equal", "snr", "correlation", "snr+correlation"] | None
    """Channel weights. With snr in the name the best channel is the reference, else the first. Default:
    snr+correlation."""
    gcc_window: float | None
    """Length of the windows, which overlap by half. Default: 0.5."""
    gcc_split: bool | None
    """Sum each window's cross-spectrum over its quarters, which is twice as fast. Default: True."""
    gcc_peaks: int | None
    """Peaks of GCC-PHAT kept in each window. Default: 8."""
    max_delay: float | None
    """Maximum absolute delay to search. Default: 0.03."""
    noise_threshold: float | None
    """A window with a lower GCC-PHAT peak keeps the previous delay. Default: 0.0."""
    noise_percent: float | None
    """Percentage of windows, those with the lowest peaks, that keep the previous delay. Default: 10.0."""
    continuity: float | None
    """Cost of a jump in delay, as a fraction of a window's highest peak. Default: 0.5."""
    weight_rate: float | None
    """Adaptation rate of the correlation weights (alpha in eq. 6). Default: 0.05."""
    sad: str | None
    """energy: ICSI's energy detector; hmm: ICSI's GMM-HMM; lia: GMM-HMM with MAP adaptation; listener: the built-in
    TDNN; neural: pyannote segmentation-3.0; none: all frames are speech; or a plugin. One of energy, hmm, lia,
    listener, neural, none, or module:function. Default: energy; lia: lia; fusion: listener; neural: neural."""
    sad_model: File | None
    """A model from `diarkit train sad`, in place of the built-in one."""
    fusion_model: File | None
    """A model from `diarkit train fusion`, in place of the built-in one."""
    segmentation_model: File | None
    """Neural: a directory, file or hub name, in place of pyannote's segmentation-3.0."""
    window_layers: int | None
    """Neural: the number of windows that cover each frame. The model's cost grows with it. Default: 2."""
    speech_bias: float | None
    """Trained detectors: nats added to each frame's speech score. Default: 0.5."""
    energy_on: float | None
    """Energy: speech starts this many dB above the noise. Default: 6.0."""
    energy_off: float | None
    """Energy: speech ends below this many dB above the noise. Default: 3.0."""
    energy_range: float | None
    """Energy: speech lies within this many dB of the minute's peaks. Default: 30.0."""
    min_speech: float | None
    """Shorter speech is dropped. Default: 0.2; fusion: 0.1; neural: 0.1."""
    min_silence: float | None
    """Shorter pauses are bridged. Default: 1.0; fusion: 0.1; neural: 0.1."""
    padding: float | None
    """Added at both ends of speech. Default: 0.02; fusion: 0.0; neural: 0.0."""
    scale: Literal["mel", "linear"] | None
    """Spacing of the filters: MFCC or LFCC. Default: mel; lia: linear."""
    num_ceps: int | None
    """Coefficients in each frame. Default: 19; lia: 21."""
    skip_c0: bool | None
    """Start at the first coefficient, so that loudness is left out. Default: True; lia: False."""
    use_energy: bool | None
    """Unless it is skipped, c0 is replaced by the log energy, as in Kaldi. Default: True."""
    frame_length: float | None
    """Window length, in milliseconds. Default: 30.0; lia: 20.0."""
    window_type: Literal["povey", "hamming", "hanning"] | None
    """Shape of the window. Default: povey."""
    preemphasis_coefficient: float | None
    """Pre-emphasis coefficient. Default: 0.97."""
    num_mel_bins: int | None
    """Number of triangular filters. Default: 40."""
    low_freq: float | None
    """Lower edge of the filters, in Hz. Default: 20.0."""
    high_freq: float | None
    """Upper edge, in Hz; if 0 or negative, an offset from 8000. Default: 0.0."""
    cepstral_lifter: float | None
    """Liftering; 0 for none. Default: 22.0."""
    snip_edges: bool | None
    """Start each window at its frame, as Kaldi does, rather than centre it there. Default: False."""
    delay_weight: float | None
    """Weight of the delays against the cepstra: 0.1 combines them, 1 is delays alone. Default: 0.0."""
    delay_reference: Literal["first", "correlated"] | None
    """The first channel (the SDM), or the one best correlated with the others. Default: correlated."""
    delay_window: float | None
    """Length of the frames. Default: 0.2."""
    delay_median: float | None
    """Length of the median filter. Default: 0.5."""
    initial_clusters: int | None
    """K; with 0, it follows from the amount of speech. Default: 0."""
    gaussians: int | None
    """Gaussians in each initial cluster. Default: 5."""
    min_duration: float | None
    """Minimum segment duration during clustering. Default: 2.5."""
    frame_step: int | None
    """Cluster every n-th frame; adjacent frames overlap and are correlated. Default: 3."""
    shortlist: int | None
    """Cluster pairs scored per merge, most likely first; 0 for all. Default: 4."""
    merge_frames: int | None
    """Maximum frames per Gaussian in merge scores; 0 for all. Default: 300."""
    purify: bool | None
    """Purify the clusters after each of the first K merges. Default: True."""
    purify_threshold: float | None
    """Merge score below which a segment leaves its cluster. Default: -150.0."""
    purify_segments: int | None
    """Worst-fitting segments tested in each cluster; 0 for all. Default: 1."""
    last_duration: float | None
    """Minimum turn duration in the final decoding; 0 skips it. Default: 0.3."""
    switch_cost: float | None
    """Speaker change penalty in the final decoding, in nats; none across a pause. Default: 70.0."""
    peak_height: float | None
    """Minimum height of a GLR peak above its troughs, in standard deviations. Default: 0.7."""
    local_threshold: float | None
    """Adjacent segments merge above this log GLR. Default: -350.0."""
    world_gaussians: int | None
    """Gaussians in the recording's UBM (LIA's world model). Default: 128."""
    selection: Literal["maximum", "median"] | None
    """Seed: the most likely candidate, or the nearest to the mean. Default: median."""
    seed_duration: float | None
    """Shortest segment that can seed a speaker. Default: 3.0."""
    min_new_speaker: float | None
    """A new speaker with less speech is rejected. Default: 6.0."""
    patience: int | None
    """Stop after this many consecutive rejected seeds; 0 tries all, as the paper does. Default: 10."""
    resegment: Literal["none", "once", "twice"] | None
    """The second pass uses segment-wise normalisation. Default: twice."""
    min_speaker: float | None
    """Resegmentation removes a speaker with less speech. Default: 8.0."""
    min_distance: float | None
    """Resegmentation merges closer speakers, in nats per frame; 0 never, as in the paper. Default: 0.55."""
    world_model: File | None
    """A UBM from `diarkit train ubm`, in place of the built-in one."""
    embedding_model: File | None
    """builtin; campplus; an ONNX model of the WeSpeaker or 3D-Speaker kind, as a file, a directory or a hub name; or
    module:function. The default is builtin for fusion, and campplus for neural."""
    speech_threshold: float | None
    """Speech threshold on the sum of the speaker posteriors. Default: 0.5."""
    overlap_threshold: float | None
    """Minimum posterior of a second, overlapping speaker. Default: 0.5."""
    merge_threshold: float | None
    """Log odds above which two clusters merge; higher gives more speakers. Default: 0.0."""
