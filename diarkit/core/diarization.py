"""The result type of every diarization system."""

from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from diarkit.timeline import Floats, Mask, Turn, collect_name_confidences, mask_to_regions


class Diarization(list[Turn]):
    """The turns of one meeting in time order, as a list, with the posteriors and embeddings behind them.

    `speakers` are the names in the turns. They label the columns of `posteriors` and the rows of `embeddings`.
    `posteriors` is (10 ms frames, speakers): the probability that each speaks, which is 0 or 1 where a system makes
    hard decisions. `embeddings` is (speakers, dims), or None where a system has none.
    """

    def __init__(
        self,
        turns: Iterable[Turn] = (),
        speakers: Sequence[str] = (),
        posteriors: Floats | None = None,
        embeddings: Floats | None = None,
    ) -> None:
        super().__init__(turns)
        self.speakers = list(speakers)
        self.embeddings = embeddings
        self.posteriors = np.zeros((0, len(speakers)), np.float32) if posteriors is None else posteriors

    @property
    def confidences(self) -> dict[str, float]:
        """The probability of each name that came from voiceprints."""
        return collect_name_confidences(self)

    @classmethod
    def of(
        cls,
        activity: Mask,
        posteriors: Floats | None = None,
        embeddings: Floats | None = None,
        names: Sequence[str] = (),
    ) -> "Diarization":
        """Build turns from (frames, speakers) `activity`. The other arguments have the same speaker order.

        Speakers with no turn are dropped. Those with no name are numbered in order of first appearance.

        >>> Diarization.of(np.array([[False, True], [True, False]]))
        [Turn(start=0.0, end=0.01, speaker='spk01'), Turn(start=0.01, end=0.02, speaker='spk02')]
        """
        speaker_regions = [mask_to_regions(column) for column in activity.T]
        active_columns = [column for column, regions in enumerate(speaker_regions) if regions]
        column_order = sorted(active_columns, key=speaker_regions.__getitem__)
        numbers = count(1)
        speakers = [names[column] if names and names[column] else f"spk{next(numbers):02}" for column in column_order]
        turns = [
            Turn(*region, name)
            for name, column in zip(speakers, column_order, strict=True)
            for region in speaker_regions[column]
        ]
        ordered_posteriors = np.zeros((len(activity), len(column_order)), np.float32, order="F")
        for target, column in zip(ordered_posteriors.T, column_order, strict=True):
            source = (activity if posteriors is None else posteriors)[:, column]
            np.copyto(target, source, where=source > 0)  # pages of zeros that are never written take no memory
        ordered_embeddings = None if embeddings is None else embeddings[column_order]
        return cls(sorted(turns), speakers, ordered_posteriors, ordered_embeddings)
