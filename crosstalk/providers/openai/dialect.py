"""The requests that a chat model accepts: inferred from its name, then corrected from its server's errors."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import openai

from crosstalk.errors import BadInputError
from crosstalk.providers.openai import message_rewrites as rewrites
from crosstalk.providers.openai.client import OpenAIClient
from crosstalk.providers.openai.message_rewrites import Body
from crosstalk.providers.openai.model_loading import LOAD_PROMPT
from crosstalk.providers.openai.refusals import Refusal, identify_refusal
from crosstalk.providers.openai.responses import convert_request

log = logging.getLogger(__name__)

DEFAULT_MODEL = "gpt-6-luna"
THINKING_TOKENS = 2000  # added to the limit of a model that thinks, since its thoughts count towards that limit

_REASONING = re.compile(r"gpt-[5-9]|o\d")
_ALWAYS_REASONING = re.compile(r"astra|6\.1-sol|^o\d|^gpt-5(-|$)")
_EFFORT_WORDS = {"reasoning_effort", "reasoning", "effort", "thinking", "think"}
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "top_logprobs", "logprobs")
_TEMPLATE_OPTIONS = "chat_template_kwargs"  # how llama.cpp, vLLM and SGLang turn thinking off
_OPTIONAL = (*_SAMPLING, "stop", "stream_options", _TEMPLATE_OPTIONS)
_NO_ROUTE_STATUSES = (404, 405, 501)
_REWRITES_BY_REFUSAL = {
    Refusal.MISSING_SIGNATURE: rewrites.sign_tool_calls,
    Refusal.CALL_ID_FORMAT: rewrites.shorten_call_ids,
    Refusal.NO_SYSTEM_ROLE: rewrites.merge_system_message,
    Refusal.NO_TOOLS: rewrites.move_tools_to_prompt,
}


@dataclass(frozen=True, slots=True)
class _Profile:
    """The form of the requests to one server."""

    limit_parameter: str
    effort: str | None
    unsupported: frozenset[str]
    uses_responses: bool
    """True if a request with tools goes to the Responses API."""
    rewrites: frozenset[Callable[[Body], Body]]

    @property
    def is_reasoning(self) -> bool:
        return self.effort not in (None, "none")


class Dialect:
    """Posts chat completions for `model`, and remembers the form that its server accepts.

    `extra` is added to every request. Unless it sets `reasoning_effort`, reasoning is off or as low as it goes.
    """

    def __init__(self, client: OpenAIClient, model: str | None, extra: Body | None = None) -> None:
        if not model and not client.sdk.base_url.host.endswith(".openai.com") and client.is_openai:
            raise BadInputError(f"{client.name}: on Azure, set model to the name of your deployment")
        self._client, self._extra = client, extra or {}
        self.model = model or DEFAULT_MODEL
        is_known = bool(_REASONING.match(self.model)) and (bool(model) or client.is_openai)
        lowest_effort = "low" if is_known and _ALWAYS_REASONING.search(self.model) else "none"
        effort = self._extra.get("reasoning_effort", lowest_effort)
        uses_responses = is_known and effort != "none"
        unsupported = {"stop", *(_SAMPLING if uses_responses else ())} if is_known else set()
        if is_known or client.is_openai or effort != "none":
            unsupported.add(_TEMPLATE_OPTIONS)
        # Ollama reads only max_tokens, and silently ignores the newer name.
        limit_parameter = "max_completion_tokens" if is_known or client.is_openai else "max_tokens"
        self._profile = _Profile(limit_parameter, effort, frozenset(unsupported), uses_responses, frozenset())
        self._is_confirmed = is_known

    @property
    def is_reasoning(self) -> bool:
        """True if requests ask for reasoning, during which a server may send nothing."""
        return self._profile.is_reasoning

    @property
    def has_tools_in_prompt(self) -> bool:
        return rewrites.move_tools_to_prompt in self._profile.rewrites

    def add_rewrite(self, rewrite: Callable[[Body], Body]) -> None:
        """Apply `rewrite`, one of `message_rewrites.REWRITES`, to all later requests."""
        self._profile = replace(self._profile, rewrites=self._profile.rewrites | {rewrite})

    async def check_tool_support(self) -> None:
        """Ask llama.cpp whether its chat template has tools, since it silently ignores them otherwise."""
        sdk = self._client.sdk
        with suppress(openai.OpenAIError, ValueError, LookupError, TypeError):  # other servers lack the route
            properties: Any = await sdk.get(str(sdk.base_url.join("../props")), cast_to=object, options={"timeout": 2})
            capabilities = properties["chat_template_caps"]
            if not (capabilities["supports_tools"] and capabilities["supports_tool_calls"]):
                self.add_rewrite(rewrites.move_tools_to_prompt)

    async def request_one_token(self) -> None:
        """Send the smallest request that makes the server load the model."""
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": LOAD_PROMPT}]
        await self.create_completion({"messages": messages}, 1)

    async def create_completion(self, parameters: Body, max_tokens: int, *, is_thinking: bool = False) -> Any:
        """Post the supported subset of `parameters`. Return the response, or its stream of chunks or Responses events.

        A refused request is repeated in another form, which is kept only if it succeeds. `is_thinking` is True for a
        model that is known to think regardless of the request.
        """
        profiles, errors = [self._profile], list[openai.APIStatusError]()
        while True:
            profile = profiles[-1]
            allowance = THINKING_TOKENS if parameters.get("stream") and (is_thinking or profile.is_reasoning) else 0
            body = self._build_body(profile, parameters, max_tokens + allowance)
            try:
                if profile.uses_responses and "tools" in body:
                    response = await self._client.post_json("/responses", convert_request(body))
                else:
                    response = await self._client.post_json("/chat/completions", body)
            except openai.APIStatusError as error:
                if (adapted := self._adapt_profile(profile, error, body)) in profiles:
                    if errors and error.status_code in _NO_ROUTE_STATUSES:  # the earlier error has the cause
                        raise errors[-1] from None
                    raise
                profiles.append(adapted)
                errors.append(error)
                continue
            if len(profiles) > 1:
                log.info("%s refused a request, which is sent in another form from now on", self.model)
                self._profile = profile
            self._is_confirmed = True
            return response

    def _build_body(self, profile: _Profile, parameters: Body, max_tokens: int) -> Body:
        body = {"model": self.model, profile.limit_parameter: max_tokens, "reasoning_effort": profile.effort}
        body |= {_TEMPLATE_OPTIONS: {"enable_thinking": False}} | parameters
        body = {name: value for name, value in body.items() if value is not None and name not in profile.unsupported}
        for rewrite in rewrites.REWRITES:
            if rewrite in profile.rewrites:
                body = rewrite(body)
        return body | self._extra

    def _adapt_profile(self, profile: _Profile, error: openai.APIStatusError, body: Body) -> _Profile:
        """Return the profile to try after `error` refused `body`, or `profile` if there is none."""
        refusal = identify_refusal(error)
        if profile.uses_responses and "tools" in body:
            if error.status_code in _NO_ROUTE_STATUSES and refusal is not Refusal.UNKNOWN_MODEL:
                return replace(profile, uses_responses=False)
        elif refusal is Refusal.TOOLS_WITH_REASONING:
            return replace(profile, uses_responses=True)
        if refusal is Refusal.ROLE_ORDER:  # the roles do alternate, so the template must lack one of them
            has_tool_role = any(message["role"] == "tool" for message in body["messages"])
            refusal = Refusal.NO_TOOLS if has_tool_role else Refusal.NO_SYSTEM_ROLE
        if refusal in _REWRITES_BY_REFUSAL:
            return replace(profile, rewrites=profile.rewrites | {_REWRITES_BY_REFUSAL[refusal]})
        if error.status_code not in (400, 422) or refusal in (Refusal.CONTEXT_LENGTH, Refusal.UNKNOWN_MODEL):
            return profile
        return self._adapt_parameters(profile, re.findall(r"\w+", f"{error.param or ''} {error.message}".lower()), body)

    def _adapt_parameters(self, profile: _Profile, error_words: list[str], body: Body) -> _Profile:
        if "max_tokens" in body and {"max_tokens", "max_completion_tokens"} <= set(error_words):
            return replace(profile, limit_parameter="max_completion_tokens")
        has_own_effort = profile.effort is not None and "reasoning_effort" not in self._extra
        for word in error_words:
            if word in _OPTIONAL and word in body:
                names = {word, "top_logprobs"} if word == "logprobs" else {word}
                return replace(profile, unsupported=profile.unsupported | names)
            if word in _EFFORT_WORDS and has_own_effort:
                return replace(profile, effort="low" if profile.effort == "none" else None)
        if self._is_confirmed:
            return profile
        # The error names no parameter, so the request is tried without those that few servers know.
        effort = None if has_own_effort else profile.effort
        return replace(profile, effort=effort, unsupported=profile.unsupported | {_TEMPLATE_OPTIONS})
