"""From clustered segments to the activity of each speaker in each frame, overlap included."""
