"""The ICSI-SRI RT'05 system (Anguera, Wooters, Peskin and Aguiló), as its section 2.4 lists it."""

from diarkit.clustering.edges import snap_to_pauses
from diarkit.clustering.icsi.bottom_up import cluster_bottom_up
from diarkit.clustering.icsi.short_turns import decode_short_turns
from diarkit.config import Bounds
from diarkit.core.diarization import Diarization
from diarkit.models.gmm import expand_frames, standardise
from diarkit.pipelines.front_end import FrontEnd
from diarkit.timeline import to_activity


def diarize(meeting: FrontEnd, bounds: Bounds) -> Diarization:
    settings = meeting.settings.bottom_up
    speech = meeting.speech  # 1. detect speech in the delay-and-sum signal
    frames = expand_frames(standardise(meeting.features[speech]))  # 2, 3. MFCC, without the non-speech frames
    clusters = cluster_bottom_up(frames, bounds, settings)  # 4, 5. initial models; merging and purification
    if settings.last_duration:  # not in the paper
        clusters = decode_short_turns(clusters, frames, speech, bounds, settings)
    return Diarization.of(to_activity(snap_to_pauses(clusters.labels, speech), speech))
