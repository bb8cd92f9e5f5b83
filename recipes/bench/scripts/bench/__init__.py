"""Running diarkit's systems and their peers over data directories, and timing them alike."""
