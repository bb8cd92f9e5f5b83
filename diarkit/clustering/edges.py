"""Changes of speaker next to a pause.

The papers' systems decode the speech frames as one stream, with the pauses cut out. So a change that belongs in a pause
can fall a few frames to one side of it, and would leave a turn far below the minimum duration.
"""

import numpy as np

from diarkit.timeline import Labels, Mask, find_label_runs, to_frames

MAX_SNAP_SECONDS = 0.1  # Kaldi's `segments` would lose a shorter turn


def snap_to_pauses(labels: Labels, speech: Mask) -> Labels:
    """Move each change within MAX_SNAP_SECONDS of a pause into it. `labels` has a label for each frame of `speech`.

    If that would remove a speaker, `labels` is returned unchanged, since a bound on their number might not be met.
    """
    skipped_frame_counts = np.flatnonzero(speech) - np.arange(len(labels))  # constant from one pause to the next
    snapped = labels.copy()
    for start, stop in find_label_runs(skipped_frame_counts):
        for view in snapped[start:stop], snapped[start:stop][::-1]:
            first_change = int((view != view[0]).argmax())
            if first_change < to_frames(MAX_SNAP_SECONDS):
                view[:first_change] = view[first_change]
    return snapped if len(np.unique(snapped)) == len(np.unique(labels)) else labels
