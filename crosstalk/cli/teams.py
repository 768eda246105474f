"""`crosstalk teams package`."""

import json
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from crosstalk.cli.common import ConfigFile, DataDirectory, stdout_console
from crosstalk.errors import BadInputError
from crosstalk.resources import ASSETS

MANIFEST_VERSION = "1.17"
MAX_NAME_LENGTH = 30
ICONS = {"color": "color.png", "outline": "outline.png"}

UrlOption = Annotated[str | None, typer.Option(metavar="URL", help="Default: the public_url.")]


def write_package(
    file: Annotated[Path, typer.Argument(help="The ZIP file to write.")] = Path("crosstalk-teams.zip"),
    name: Annotated[str, typer.Option(help="The app's name in Teams.")] = "Crosstalk",
    privacy: UrlOption = None,
    terms: UrlOption = None,
    config: ConfigFile = None,
    data: DataDirectory = None,
) -> None:
    """Write the app package to upload to Teams. It holds no secret."""
    from crosstalk.config import load_settings

    settings = load_settings(config, data)
    client_id, public_url = settings.teams.client_id, settings.server.public_url
    if not client_id or not public_url:
        raise BadInputError("the package needs client_id under [teams] and public_url under [server]")
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise BadInputError(f"Teams takes a name of 1 to {MAX_NAME_LENGTH} characters")
    try:
        with zipfile.ZipFile(file, "x", zipfile.ZIP_DEFLATED) as archive:
            manifest = _build_manifest(client_id, name, public_url, privacy or public_url, terms or public_url)
            archive.writestr("manifest.json", json.dumps(manifest, indent=2))
            for icon in ICONS.values():
                archive.writestr(icon, (ASSETS / "teams" / icon).read_bytes())
    except OSError as error:
        if error.filename is None:  # a write failed after the open, and the partial file would block a retry
            file.unlink()
        raise BadInputError(f"{file}: {error.strerror}") from None
    stdout_console.print(f"Wrote {file}. Set the bot's messaging endpoint to {public_url}/api/messages", soft_wrap=True)


def _build_manifest(client_id: str, name: str, public_url: str, privacy: str, terms: str) -> dict[str, Any]:
    commands = [
        {"title": "/history", "description": "Show what the agent remembers of this conversation"},
        {"title": "/clearhistory", "description": "Make the agent forget this conversation"},
    ]
    return {
        "$schema": f"https://developer.microsoft.com/json-schemas/teams/v{MANIFEST_VERSION}/MicrosoftTeams.schema.json",
        "manifestVersion": MANIFEST_VERSION,
        "version": version("crosstalk"),
        "id": client_id,
        "developer": {"name": name, "websiteUrl": public_url, "privacyUrl": privacy, "termsOfUseUrl": terms},
        "name": {"short": name, "full": name},
        "description": {"short": f"Chat with {name}", "full": f"Ask {name} your questions. It is an AI agent."},
        "icons": ICONS,
        "accentColor": "#0B6B5D",
        "bots": [
            {
                "botId": client_id,
                "scopes": ["personal"],
                "commandLists": [{"scopes": ["personal"], "commands": commands}],
            }
        ],
    }


def register_commands(app: typer.Typer) -> None:
    """Add this module's commands to `app`."""
    teams = typer.Typer(help="Microsoft Teams.", no_args_is_help=True)
    teams.command("package")(write_package)
    app.add_typer(teams, name="teams")
