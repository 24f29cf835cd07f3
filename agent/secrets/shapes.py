"""Finding secrets by their own form, or by a format that has a fixed place for them.

Every repetition here is bounded or cannot overlap with the next, so a search takes linear time.
"""

import re
from collections.abc import Iterator

from inhouse.agent.secrets.values import is_placeholder, is_random

Span = tuple[int, int]

TOKENS = (
    r"A[KS]IA[0-9A-Z]{16}\b",  # AWS
    r"gh[pousr]_[A-Za-z0-9]{30,}",  # GitHub
    r"github_pat_\w{30,}",
    r"gl(?:pat|rt|dt|ptt)-[\w-]{20,}",  # GitLab
    r"x(?:ox[abeprs]|app)-[\w-]{10,}",  # Slack
    r"sk(?<![\w-]sk)(?:-|_live_|_test_)(?=[\w-]{0,40}\d)[\w-]{24,}",  # OpenAI, Anthropic, Stripe
    r"rk_live_[A-Za-z0-9]{24,}",  # Stripe
    r"whsec_[A-Za-z0-9+/]{24,}",
    r"hf_(?=[a-z]{0,34}[A-Z0-9])[A-Za-z0-9]{34}\b",  # Hugging Face
    r"npm_[A-Za-z0-9]{36}\b",
    r"pypi-AgE[\w-]{50,}",
    r"dckr_pat_[\w-]{27,}",  # Docker Hub
    r"do[por]_v1_[0-9a-f]{64}",  # DigitalOcean
    r"shp(?:at|ca|pa|ss)_[0-9a-f]{32}",  # Shopify
    r"hv[sb]\.[\w-]{24,}",  # Vault
    r"tskey-[a-z]{3,10}-[\w-]{20,}",  # Tailscale
    r"AIza[\w-]{35}",  # Google
    r"GOCSPX-[\w-]{28}",
    r"ya29\.[\w-]{30,}",
    r"SG\.[\w-]{22}\.[\w-]{43}",  # SendGrid
    r"django-insecure-[^\s\"']{30,}",
    r"AGE-SECRET-KEY-1[0-9A-Z]{58}",
    r"eyJ(?<![\w-]eyJ)[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",  # JSON web tokens
    # The first line of a private key, in base64.
    r"LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFURS|FQyBQUklWQVRF|PUEVOU1NI|FTkNSWVBURUQ)[A-Za-z0-9+/]{20,}=*",
)
TOKEN = re.compile("|".join(TOKENS), re.ASCII)
PLACES_OF_PASSWORDS = (
    r"://[\w.%+-]{0,100}:([^\s/@\"'`\[\]]{4,200})@",
    r":(?<=\w:)([^\s/@:\"'`\[\]]{4,200})@(?:tcp|unix)\(",  # Go's MySQL driver
    r"curl (?:[^\n]|(?<=\\)\n){0,200}?(?:-u|--user)[ =]?[\"']?[\w.@+-]{1,100}:([^\s\"']{4,200})",
    r"mysql(?:[^\n]|(?<=\\)\n){0,200}? -p[\"']?([^\s\"']{4,200})",
    r"auth=\(\s{0,80}[\"'][^\"'\n]{1,100}[\"'],\s{0,80}[\"']([^\"'\n]{4,200})",  # Python's requests
    r"sshpass -p ?[\"']?([^\s\"']{4,200})",
    r"IDENTIFIED (?:WITH \w{1,40} )?BY\s{1,80}'([^'\n]{4,200})'",
)
PLACES_OF_TOKENS = (
    r"://([\w-]{20,200})(?::(?:x-oauth-basic)?)?@",
    r"B(?:earer|asic) ([\w.~+/=-]{16,})",
    r"Authorization[\"']?: ?[\"']?(?:[Tt]oken|Bot|ApiKey) ([\w.~+/=-]{16,})",
    r"hooks\.slack\.com/services/\w{1,20}/\w{1,20}/(\w{20,})",
    r"discord(?:app)?\.com/api/webhooks/\d{1,30}/([\w-]{20,})",
    r":(?<=\d{8}:)(AA[\w-]{33})",  # Telegram
)
PASSWORD_PLACES = tuple(re.compile(pattern, re.ASCII) for pattern in PLACES_OF_PASSWORDS)
TOKEN_PLACES = tuple(re.compile(pattern, re.ASCII) for pattern in PLACES_OF_TOKENS)

KEY_BLOCK = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----)){0,20000})")
KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/]{20,}=*")
YAML_DOCUMENT = re.compile(r"(?m)^(?!---)(?:.+\n?|\n)(?:(?!---)(?:.+\n?|\n))*+")
KUBERNETES_SECRET = re.compile(r"(?m)^kind: Secret\r?$")
KUBERNETES_DATA = re.compile(r"(?m)^(?:data|stringData):\r?\n((?: .*\n?)++)")
KUBERNETES_VALUE = re.compile(r"""(?m)^ ++[\w.-]++: ++["']?([^\s"']{8,}+)["']?\r?$""")


def shaped(text: str) -> Iterator[Span]:
    """Yield where `text` has a token of a known form, or a secret in an address, a header or a command."""
    for found in TOKEN.finditer(text):
        yield found.span()
    for place in PASSWORD_PLACES:
        yield from (found.span(1) for found in place.finditer(text) if not is_placeholder(found[1]))
    for place in TOKEN_PLACES:
        yield from (found.span(1) for found in place.finditer(text) if is_random(found[1]))


def in_blocks(text: str) -> Iterator[Span]:
    """Yield the secrets that only other lines give away: those of a private key or of a Kubernetes Secret."""
    for block in KEY_BLOCK.finditer(text):
        yield from (line.span() for line in KEY_LINE.finditer(text, *block.span(1)))
    if "kind: Secret" in text:
        for document in YAML_DOCUMENT.finditer(text):
            if KUBERNETES_SECRET.search(text, *document.span()):
                for data in KUBERNETES_DATA.finditer(text, *document.span()):
                    values = KUBERNETES_VALUE.finditer(text, *data.span(1))
                    yield from (value.span(1) for value in values if not is_placeholder(value[1]))
