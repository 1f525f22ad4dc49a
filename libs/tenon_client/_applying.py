"""Calls `POST apply`, and turns its answer into a `Verdict` or an error."""

import ssl

import aiohttp
import msgspec

from tenon_client._errors import Refused, Unavailable
from tenon_model.answers import Error, Verdict


async def apply(
    url: str, body: bytes, token: str | None, tls: ssl.SSLContext | None, seconds: float
) -> Verdict:
    headers = {"Content-Type": "application/yaml"}  # Which JSON also is.
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(seconds)) as session,
            session.post(
                url, data=body, headers=headers, ssl=tls or True, allow_redirects=False
            ) as response,
        ):
            status, answer = response.status, await response.read()
    except (aiohttp.ClientSSLError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError) as error:
        raise Refused(f"cannot connect to intake: {error}") from error
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unavailable(f"intake did not answer: {str(error) or 'timed out'}") from error
    try:
        if status in (200, 422):
            return msgspec.json.decode(answer, type=Verdict)
        cause = msgspec.json.decode(answer, type=Error).error
    except msgspec.DecodeError:
        cause = "the answer is not Tenon's"
    raise (Unavailable if status == 429 or status >= 500 else Refused)(f"HTTP {status}: {cause}")
