"""Transcripts: Kaldi's CTM, Whisper's JSON, SRT and WebVTT in; text, SRT, WebVTT and JSON out."""
