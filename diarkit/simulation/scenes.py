"""The kinds of meeting that can be rendered."""

from dataclasses import dataclass
from typing import Literal

Layout = Literal["array", "table", "pair", "wall", "phones", "lapel", "ceiling"]


@dataclass(frozen=True)
class MeetingScene:
    subdomain: Literal["conference", "lecture", "coffee"]
    layout: Layout
    speakers: int


BENCHMARK_SCENES = {
    "conf_array_1": MeetingScene("conference", "array", 4),
    "conf_array_2": MeetingScene("conference", "array", 4),
    "conf_array_3": MeetingScene("conference", "array", 3),
    "conf_array_4": MeetingScene("conference", "array", 7),
    "conf_table_1": MeetingScene("conference", "table", 4),
    "conf_table_2": MeetingScene("conference", "table", 6),
    "conf_pair_1": MeetingScene("conference", "pair", 4),
    "lect_wall-E1": MeetingScene("lecture", "wall", 1),
    "lect_wall-E2": MeetingScene("lecture", "wall", 4),
    "coffee_table_1": MeetingScene("coffee", "table", 5),
}
SCENES = BENCHMARK_SCENES | {
    "conf_phones_1": MeetingScene("conference", "phones", 4),
    "conf_lapel_1": MeetingScene("conference", "lapel", 4),
    "conf_ceiling_1": MeetingScene("conference", "ceiling", 4),
}
WALL_MICROPHONE_COUNT = 8  # the last of the "wall" layout: two arrays of four
