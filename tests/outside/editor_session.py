"""`cantab lsp`, as pytest-lsp's client sees it. `cantab` is taken from the PATH."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities

pytestmark = pytest.mark.asyncio

BURST = "# Many tries.\r\nrule Burst by ip { match f: Failed{5} within 1m  emit tries: count(f) }\r\n"


@pytest_lsp.fixture(params=["neovim", "visual_studio_code"], config=ClientServerConfig(server_command=["cantab", "lsp"]))
async def client(request: pytest.FixtureRequest, lsp_client: LanguageClient) -> AsyncIterator[None]:
    await lsp_client.initialize_session(types.InitializeParams(capabilities=client_capabilities(request.param)))
    yield
    await lsp_client.shutdown_session()


class Buffer:
    """A file that is open in the editor, and is never saved."""

    def __init__(self, client: LanguageClient, path: Path, text: str) -> None:
        self.client, self.text, self.version = client, text, 1
        self.id = types.TextDocumentIdentifier(path.as_uri())
        item = types.TextDocumentItem(self.id.uri, "cantab", self.version, text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, text: str) -> None:
        self.text, self.version = text, self.version + 1
        document = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.id.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def before(self, part: str) -> types.Position:
        lines = self.text[: self.text.index(part)].split("\n")
        return types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)


def edited(text: str, edits: list[types.TextEdit]) -> str:
    data = text.encode("utf-16-le")
    starts = [0]
    for line in text.splitlines(keepends=True):
        starts.append(starts[-1] + len(line.encode("utf-16-le")))
    for edit in reversed(edits):
        start, end = (starts[at.line] + 2 * at.character for at in (edit.range.start, edit.range.end))
        data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")


async def diagnostics_of(client: LanguageClient, uri: str, count: int) -> list[types.Diagnostic]:
    async with asyncio.timeout(30):
        while uri not in client.diagnostics or len(client.diagnostics[uri]) != count:
            await asyncio.sleep(0.01)
    return list(client.diagnostics[uri])


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    rules = tmp_path / "règles 1"
    rules.mkdir()
    (rules / "burst.cep").write_bytes(BURST.encode())
    return rules


async def test_a_mistake_is_placed_and_fixed(client: LanguageClient, folder: Path) -> None:
    buffer = Buffer(client, folder / "new.cep", 'rule R { match A(name == "😀é"&&x) }\n')
    [error] = await diagnostics_of(client, buffer.id.uri, 1)
    assert (error.range.start, error.range.end) == (buffer.before("&&"), buffer.before("x)"))
    assert error.message == "expected `and`, found `&&`\nhelp: write `and`"

    context = types.CodeActionContext([error])
    [fix] = await client.text_document_code_action_async(types.CodeActionParams(buffer.id, error.range, context))
    assert fix.title == "Write `and`"
    buffer.type(edited(buffer.text, fix.edit.changes[buffer.id.uri]))
    assert buffer.text == 'rule R { match A(name == "😀é"and x) }\n'
    await diagnostics_of(client, buffer.id.uri, 0)


async def test_an_edit_shows_in_the_other_files_of_the_set(client: LanguageClient, folder: Path) -> None:
    reader = folder / "reader.cep"
    reader.write_text("rule Big { match Burst(tries > 9) }\n")
    buffer = Buffer(client, folder / "burst.cep", BURST.replace("tries:", "n:"))
    [warning] = await diagnostics_of(client, reader.as_uri(), 1)
    assert warning.message.startswith("`Burst` does not emit `tries`")
    assert warning.related_information[0].location.uri == buffer.id.uri

    client.text_document_did_close(types.DidCloseTextDocumentParams(buffer.id))
    await diagnostics_of(client, reader.as_uri(), 0)


async def test_files_that_each_have_an_input_block_are_checked_apart(client: LanguageClient, folder: Path) -> None:
    (folder / "csv.cep").write_text("input { format: csv }\nrule R { match A }\n")
    buffer = Buffer(client, folder / "json.cep", "input { format: jsonl }\nrule R { match A(lowr(x)) }\n")
    [error] = await diagnostics_of(client, buffer.id.uri, 1)
    assert "did you mean `lower`" in error.message


async def test_completion_hover_and_definition(client: LanguageClient, folder: Path) -> None:
    buffer = Buffer(client, folder / "new.cep", "rule Größe { match b: Burst -> A(n > b.tr")
    end = types.Position(0, len(buffer.text))
    items = await client.text_document_completion_async(types.CompletionParams(buffer.id, end))
    [tries] = [item for item in items if item.label == "tries"]
    buffer.type(edited(buffer.text, [tries.text_edit]) + ") within 1h }")

    hover = await client.text_document_hover_async(types.HoverParams(buffer.id, buffer.before("Burst")))
    assert "# Many tries." in hover.contents.value
    assert "an attempt lasts at most 1m" in hover.contents.value
    [place] = await client.text_document_definition_async(types.DefinitionParams(buffer.id, buffer.before("tries")))
    assert (place.uri, place.range.start) == ((folder / "burst.cep").as_uri(), types.Position(1, 54))


async def test_rename(client: LanguageClient, folder: Path) -> None:
    buffer = Buffer(client, folder / "new.cep", "rule `😀` { match Burst{2} within 1h }\n")
    at = buffer.before("Burst")
    renamed = await client.text_document_rename_async(types.RenameParams(buffer.id, at, "Run"))
    assert edited(buffer.text, renamed.changes[buffer.id.uri]) == buffer.text.replace("Burst", "Run")
    assert edited(BURST, renamed.changes[(folder / "burst.cep").as_uri()]) == BURST.replace("Burst", "Run")
    with pytest.raises(JsonRpcException, match="already stands for something else"):
        await client.text_document_rename_async(types.RenameParams(buffer.id, at, "Failed"))


async def test_formatting_and_semantic_tokens(client: LanguageClient, folder: Path) -> None:
    buffer = Buffer(client, folder / "new.cep", "let $é='😀'# ü\r\nlet  $b=1")
    params = types.DocumentFormattingParams(buffer.id, types.FormattingOptions(2, insert_spaces=True))
    buffer.type(edited(buffer.text, await client.text_document_formatting_async(params)))
    assert buffer.text == "let $é = '😀' # ü\r\nlet $b = 1\r\n"

    tokens = await client.text_document_semantic_tokens_full_async(types.SemanticTokensParams(buffer.id))
    places = [tuple(tokens.data[index : index + 3]) for index in range(0, 30, 5)]
    assert places == [(0, 0, 3), (0, 4, 2), (0, 3, 1), (0, 2, 4), (0, 5, 3), (1, 0, 3)]

    buffer.type("let $a = (")
    assert await client.text_document_formatting_async(params) is None
