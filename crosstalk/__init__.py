"""Crosstalk: a voice agent with natural turn-taking.

These names are the public API. Each is imported on first use, so that commands start quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosstalk.config import Settings, load_settings
    from crosstalk.desk.orders.api import Orders
    from crosstalk.dialog.hooks import Hooks
    from crosstalk.dialog.report import SessionReport
    from crosstalk.dialog.tools.base import ToolContext
    from crosstalk.dialog.tools.functions import tool
    from crosstalk.fields.value_types import Email, PersonName, PhoneNumber, PostalAddress
    from crosstalk.scenarios.runner import ScenarioRunner
    from crosstalk.server.app import Crosstalk
    from crosstalk.store.desk_models import Order, OrderItem
    from crosstalk.store.models import Session, Turn

__all__ = [
    "Crosstalk",
    "Email",
    "Hooks",
    "Order",
    "OrderItem",
    "Orders",
    "PersonName",
    "PhoneNumber",
    "PostalAddress",
    "ScenarioRunner",
    "Session",
    "SessionReport",
    "Settings",
    "ToolContext",
    "Turn",
    "load_settings",
    "tool",
]

# ONNX Runtime, which runs the local TTS, would send telemetry to Microsoft. It reads this variable on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_MODULE_BY_NAME = {
    "Crosstalk": "crosstalk.server.app",
    "Email": "crosstalk.fields.value_types",
    "Hooks": "crosstalk.dialog.hooks",
    "Order": "crosstalk.store.desk_models",
    "OrderItem": "crosstalk.store.desk_models",
    "Orders": "crosstalk.desk.orders.api",
    "PersonName": "crosstalk.fields.value_types",
    "PhoneNumber": "crosstalk.fields.value_types",
    "PostalAddress": "crosstalk.fields.value_types",
    "ScenarioRunner": "crosstalk.scenarios.runner",
    "Session": "crosstalk.store.models",
    "SessionReport": "crosstalk.dialog.report",
    "Settings": "crosstalk.config",
    "ToolContext": "crosstalk.dialog.tools.base",
    "Turn": "crosstalk.store.models",
    "load_settings": "crosstalk.config",
    "tool": "crosstalk.dialog.tools.functions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
