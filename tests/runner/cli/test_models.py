import orjson

KEY = "sk-not-a-real-key"


def listed(cli, *arguments, **env):
    result = cli("models", *arguments, "--format", "json", env={"PATH": str(cli.folder), **env})
    assert KEY not in result.stdout + result.stderr
    return {row["model"]: row for row in orjson.loads(result.stdout)}, result.stderr


def test_models_are_listed_with_prices_limits_and_whether_the_key_is_set(cli):
    rows, notes = listed(cli, TYPESAFE_API_KEY=KEY, CLOUDFLARE_API_TOKEN=KEY)
    jev = rows["jev"]
    assert (jev["id"], jev["input_usd"], jev["price_date"]) == ("jev-1.14.0", 0.042, "2026-10-14")
    assert (jev["rpm"], jev["key_variable"], jev["key"]) == (4800, "TYPESAFE_API_KEY", "set")
    assert (rows["haiku"]["key"], rows["jev-latest"]["input_usd"]) == ("missing", None)
    assert "CLOUDFLARE_ACCOUNT_ID" in notes


def test_a_users_file_and_family_names_are_shown(cli):
    (cli.folder / "mine.toml").write_text(
        '[local]\nprovider = "openai"\nid = "m"\nbase_url = "http://127.0.0.1:9/v1"'
    )
    names = ("local", "jev-preview")
    rows, notes = listed(cli, *names, "--models-file", "mine.toml", TYPESAFE_API_KEY=f"{KEY}\n")
    assert (tuple(rows), rows["local"]["key"]) == (names, "not needed")
    assert "TYPESAFE_API_KEY holds a space" in notes


def test_a_misspelt_model_is_one_line(cli):
    stderr = cli("models", "clefflash", status=2).stderr
    assert stderr == "error: unknown model 'clefflash': did you mean 'clef-flash'?\n"
