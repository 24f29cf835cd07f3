"""The usual ways to hold a secret, and the code that only looks like them. Every secret here is made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inhouse.agent.secrets.masks import MASK, MaskError, Masks

RANDOM, HEX = "Hq4vNz8TbK2xWm6RcY", "5be07d91c3a84f26e1d0b79a4c6f3825"
BASE64, PUNCTUATED = "cXo3TGt3OVZiMm5NNHhUcjhKcDVZZDNGZzZIczFBYzA=", "u7(w!c2^_b=9z#r@4)k&m+e5$x*1q%t8"
KEY_DATA = "LS0tLS1CRUdJTiBSU0EgUFJJVkFURSBLRVktLS0tLQpNSUlFb3dJQkFBS0NBUUVBeDdMd1pxOA=="
SECRETS = [
    ("SECRET_KEY = '@@'", f"django-insecure-{PUNCTUATED}"),
    ('SECRET_KEY = "@@"', PUNCTUATED),
    ("      - SECRET_KEY=@@", PUNCTUATED),
    ("app.config['SECRET_KEY'] = '@@'", RANDOM),
    ('SECRET_KEY = os.environ.get("SECRET_KEY", "@@")', HEX),
    ('secret_key: str = "@@"', HEX),
    ("const secret = process.env.JWT_SECRET || '@@';", RANDOM),
    ("define( 'DB_PASSWORD', '@@' );", RANDOM),
    ("define('NONCE_SALT',       '@@');", "r|7 {Kq$-x]9Zw<2 `Lm;4+Vb~8(Tn"),
    ("'password' => '@@',", "Autumn2031!"),
    ("APP_KEY=@@", f"base64:{BASE64}"),
    ("  secret_key_base: @@", HEX),
    ('const apiKey string = "@@"', RANDOM),
    ('var signingKey = []byte("@@")', RANDOM),
    ('db, err := sql.Open("mysql", "app:@@@tcp(db:3306)/app")', RANDOM),
    ('const API_TOKEN: &str = "@@";', HEX),
    ("spring.datasource.password=@@", "Autumn2031"),
    ("<password>@@</password>", RANDOM),
    ('<add key="ClientSecret" value="@@" />', RANDOM),
    ("Server=db;User Id=sa;Password=@@;Encrypt=true", "Autumn2031x"),
    ("DefaultEndpointsProtocol=https;AccountKey=@@;EndpointSuffix=core", BASE64),
    ("api_key: @@  # for staging", HEX),
    ("password = @@ ; the old one", RANDOM),
    ("  MYSQL_ROOT_PASSWORD: @@", "purple-otter-lantern"),
    ("  db_password: @@\r\n", "Purple_Otter_31"),
    ("  password: @@", "neuromancer"),
    ('passphrase = "@@"', "purple otter lantern drift"),
    ("passphrase: @@", "purple otter lantern drift"),
    ("token: >-\n  @@\n", RANDOM),
    ("- name: DB_PASSWORD\n  value: @@\n", RANDOM),
    ("kind: Secret\ndata:\n  database-url: @@\n---\ndata:\n  colour: dark-purple\n", BASE64),
    ("    client-key-data: @@", KEY_DATA),
    ("  tls.key: @@", KEY_DATA),
    ('{"auths": {"registry.example": {"auth": "@@"}}}', BASE64),
    ("//registry.example/:_authToken=@@", HEX),
    ("PrivateKey = @@", BASE64),
    ("https://@@@git.example/app.git", HEX),
    ("https://@@:x-oauth-basic@git.example/app.git", HEX),
    ("https://api.example/v1?access_token=@@&page=2", HEX),
    ("https://hooks.slack.com/services/T0001/B0002/@@", f"{RANDOM}a1B2c3"),
    ("machine git.example login ann password @@", RANDOM),
    ("password: @@", "super-secret-password"),
    ("password: @@", "83749201"),
    ("passphrase: @@", "Hq4vNz8T.bK2x"),
    ('ssh_key_passphrase = "@@"', "Open sesame"),
    ('source.setPassword("@@");', RANDOM),
    ('requests.get(url, auth=("ann", "@@"))', RANDOM),
    ('psk="@@"', "Autumn2031"),
    ("requirepass @@", RANDOM),
    ("ENV DB_PASSWORD @@", "Autumn2031"),
    ("deploy --token @@ --force", HEX),
    ("PGPASSWORD=@@ psql -h db", "neuromancer"),
    ("curl -s -u ann:@@ https://api.example", RANDOM),
    ("mysql -u root -p@@ shop", RANDOM),
    ("CREATE USER app WITH PASSWORD '@@';", "Autumn2031"),
    ("CREATE USER app IDENTIFIED BY '@@';", "neuromancer"),
    (r'"{\"client_secret\": \"@@\"}"', RANDOM),
]
WRAPPED = [
    ("SECRET_KEY = (\n    '@@'\n)", "django-insecure-k2#v9!x"),
    ('SECRET_KEY = (  # noqa: S105\r\n    # For staging.\r\n    "@@"\r\n)', PUNCTUATED),
    ('SECRET_KEY = \\\n    "@@"', HEX),
    ('+SECRET_KEY = (\n+    "@@"\n+)', HEX),
    ('secret: SecretStr = SecretStr(\n    "@@"\n)', RANDOM),
    ('KEY = os.environ.get(\n    "SECRET_KEY",\n    "@@",\n)', HEX),
    ('KEY = env(\n    "SECRET_KEY", default="@@"\n)', HEX),
    ('const apiKey =\n  "@@";', RANDOM),
    ('const secret =\n  process.env.JWT_SECRET ||\n  "@@";', RANDOM),
    ('val secret = System.getenv("JWT_SECRET")\n    ?: "@@"', RANDOM),
    ('const API_TOKEN: &str =\n\t"@@";', HEX),
    ("'password' =>\n    '@@',", "Autumn2031!"),
    ('  clientSecret:\n    "@@",', RANDOM),
    ("db:\n  password:\n    @@\n  port: 5432", RANDOM),
    ('source.setPassword(\n        "@@");', RANDOM),
    ("<password>\n  @@\n</password>", RANDOM),
    ('<add key="ClientSecret"\n     value="@@" />', RANDOM),
    ("deploy --token \\\n  @@ --force", HEX),
]
SECRETS += [
    *WRAPPED,
    ("curl -s \\\n  -u ann:@@ https://api.example", RANDOM),
    ('requests.get(url, auth=(\n    "ann",\n    "@@",\n))', RANDOM),
]
CODE = [
    "if not password:\n    continue\n",
    "if token:\n    retry(step2)\n",
    "password:\n  minLength8: true\n",
    "password:\n  sha256sum:\n    enabled: true\n",
    "DB_PASSWORD=\nREGION=eu-west-1a\n",
    'fields = (\n    "password",\n    "address1",\n)',
    'PASSWORD = (\n    "Enter the password "\n    "of your account"\n)',
    "password = (\n    read_password(prompt1)\n)",
    "password: str | None = None",
    "  password: string;",
    "  password: userInput",
    "  password: required",
    "password = new_password1",
    "password = hashlib.sha256(raw1).hexdigest()",
    "token = TEST_DATA_BASE64",
    "'password' => '--password='.$connection['password'],",
    "token = tokens[i2]",
    "connect(user=user, password=password1)",
    "if password == other2password:",
    "'password' => 'required|min:8',",
    '"password": "Enter your password",',
    '"password": "Mot de passe",',
    'PASSWORD_FIELD = "user_password"',
    'RESET_PASSWORD = "reset_password"',
    'eos_token = "<|im_end|>"',
    'cache_key = "users:v2:by-id-2024"',
    'fields = ("username", "password", "address1")',
    "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}",
    "POSTGRES_PASSWORD: postgres",
    "POSTGRES_PASSWORD_FILE: /run/secrets/db1",
    "password: '{{ vault_db_password2 }}'",
    "  secretName: shop-tls-2024",
    "API_KEY=your-api-key-here",
    "PWD=/home/ann/project2",
    "https://a-rather-long-user-name@git.example/app.git",
    "The password must have 12 characters.",
    "pass  # nothing2do",
]
TYPED = [
    ("Log in. My password is @@.", "Autumn2031!"),
    ('The passphrase is "@@", so use that', "purple otter lantern"),
    ("Change the password for the admin user to @@", "Autumn2031"),
    ("Put this token in config.yaml: @@", HEX),
    ("@@ is the API key, add it to the settings", RANDOM),
    ("Here is the key:\n\n@@\n\nUse it.", BASE64),
    ("log in as admin / @@", "Xk29!vLq8z"),
    ("Sign in to the staging site as ann@shop.example / @@, then open the cart", "hunter22"),
    ("Log in with `ann:@@`.", "Autumn2031"),
    ("The test credentials are ann/@@", "Xk29_vLq8z"),
    ("log in as ann with @@ and check the page", "Xk29vLq8z"),
    ("Use admin / @@ for the dashboard", "Autumn2031"),
    ("user ann, pw @@", "autumn2031"),
    ("@@ is what the admin account takes", "Xk29!vLq8z"),
    ("Try the login (ann, @@)", "Autumn2031!"),
]
TASKS = [
    "Log in as admin / editor, and compare the menus",
    "Fix the login in src/oauth2client and on the branch feature/PROJ-1234",
    "Log in as ann with Auth0Provider, and connect with http://localhost:8080/v2",
    "The login broke in Shop#1234, ask Ann2@shop.example",
    "Sign in using tests/e2e_login.py",
    "Connect with localhost:543210 as the user",
    f"Revert commit {HEX}, which broke the token refresh",
    "Hash the password with argon2id, and change the token to base64url",
    "The password is wrong in test_login_with_oauth2_provider, fix the secret in config/v2/settings.py",
    'Rename the password "db_password" and the token "access_token"',
    "The token is expired in tests/e2e/api/v2/k8s/auth",
]


@pytest.mark.parametrize(("form", "secret"), SECRETS)
def test_the_secret_is_masked_and_nothing_else(form, secret):
    masks, text = Masks(), form.replace("@@", secret, 1)
    masked = masks.masked(text)
    assert MASK.sub("@@", masked) == form
    assert masks.unmasked(masked, text) == text


@pytest.mark.parametrize("line", CODE)
def test_code_is_left_alone(line):
    assert Masks().masked(line) == line


@pytest.mark.parametrize(("form", "secret"), TYPED)
def test_a_secret_in_a_sentence_is_masked_and_can_go_into_any_file(form, secret):
    masks = Masks()
    task = masks.accept(form.replace("@@", secret))
    assert MASK.sub("@@", task) == form
    mask = MASK.search(task)[0]
    assert masks.unmasked(f"x: {mask}", "") == f"x: {secret}"
    assert masks.masked(f"x: {secret}") == f"x: {mask}"


@pytest.mark.parametrize("task", TASKS)
def test_a_task_about_secrets_is_left_alone(task):
    assert Masks().accept(task) == task


@pytest.mark.parametrize(("form", "secret"), WRAPPED)
def test_a_wrapped_secret_is_masked_where_its_line_is_shown_alone(form, secret):
    masks = Masks()
    masks.learn_keys(form.replace("@@", secret))
    assert MASK.fullmatch(masks.masked(secret))


@pytest.mark.parametrize(
    "form",
    [
        'SECRET_KEY = (\n    "@@"\n    "@@"\n)\nNAME = "shop2031"',
        'String apiKey = "@@"\n    + "@@";',
        "$secret = '@@' .\n    '@@';",
        'secret = "@@" \\\n  "@@"',
        ' const apiKey =\n-  "@@";\n+  "@@";',
    ],
)
def test_each_piece_of_a_secret_on_several_lines_is_masked(form):
    text = form.replace("@@", RANDOM, 1).replace("@@", HEX)
    masks = Masks()
    assert MASK.sub("@@", masks.masked(text)) == form
    assert masks.unmasked(masks.masked(text), text) == text


def test_a_word_from_a_denied_file_is_masked_only_where_it_stands_alone():
    masks = Masks()
    masks.learn_file("SMTP_PASS=wintermute\nDB_USER=storefront\nDB_PASS=storefront\nCACHE_KEY=products\nPW=password\n")
    code = "import wintermute\nwintermute.send(wintermutes, 'lib/wintermute')\nstorefront, products, password"
    assert masks.masked(code) == code
    assert (
        MASK.sub("*", masks.masked("login('ann', 'wintermute') failed: wintermute.")) == "login('ann', '*') failed: *."
    )


def test_a_command_can_use_only_a_typed_secret_that_a_shell_takes_as_a_word():
    masks = Masks()
    masks.require_usable(masks.accept(f"token={HEX}"))
    masks.require_usable(masks.accept("log in as admin / Xk29!vLq8z"))
    for command in (masks.masked(f"token={RANDOM}"), masks.accept('password = "x1;touch$IFS/made"')):
        with pytest.raises(MaskError, match="only hides a secret"):
            masks.require_usable(command)


PIECES = [*(form.replace("@@", secret, 1) for form, secret in SECRETS + TYPED), *CODE, "\n", "\r\n", " ", '"', "İ"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5)).map("".join))
def test_any_mixture_comes_back_whole_and_keeps_its_lines(text):
    masks = Masks()
    masked = masks.masked(text)
    assert masks.unmasked(masked, text) == text
    assert masked.count("\n") == text.count("\n")
    assert masks.restored(masks.accept(text)) == text
