"""Helpers shared by the tests of hosted providers."""

import asyncio
import socket

from crosstalk.config import Secrets, Settings
from tests.support.tones import create_silence, split_frames

API_KEY = "sk-very-secret"


def create_settings(key=API_KEY, **sections):
    """Return settings with `key` for every service, independent of the environment."""
    return Settings(secrets=Secrets.model_construct() if key is None else _create_secrets(key), **sections)


def _create_secrets(key):
    return Secrets(deepgram_api_key=key, openai_api_key=key, cartesia_api_key=key, elevenlabs_api_key=key)


def bind_refusing_socket():
    """Return a socket that reserves a loopback port without listening on it."""
    reserved_socket = socket.socket()
    reserved_socket.bind(("127.0.0.1", 0))
    return reserved_socket


async def push_audio(listening, pcm, voiced=True):
    for frame in split_frames(pcm):
        listening.hear(frame, voiced)
        await asyncio.sleep(0)


async def push_utterance(listening, pcm):
    """Push `pcm` and the silence after which VAD reports a pause, then finalize."""
    await push_audio(listening, pcm + create_silence(0.1))
    await push_audio(listening, create_silence(0.02), voiced=False)
    listening.finalize()


async def collect_final_words(listening, count):
    words = []
    async for result in listening.results():
        words += result.words if result.final else ()
        if len(words) >= count:
            break
    return words


async def synthesize_text(speaking, text):
    return b"".join([speech.pcm async for speech in speaking.say(text, urgent=True)])
