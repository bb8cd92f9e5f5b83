"""The Python API, which the commands also call: diarization, enrolment, scoring, reports and conversion."""
