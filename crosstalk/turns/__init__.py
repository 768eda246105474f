"""Turn-taking: endpointing, barge-in and agent interruptions, as pure logic with no I/O and no clock."""
