"""Local streaming STT over models that transcribe one clip at a time."""
