"""The audio front end: echo cancellation, voice activity detection, gain control and speaker diarization."""
