//! Answers the editor's requests.

use std::rc::Rc;

use lsp_server::{ErrorCode, Request, Response};
use lsp_types::request::{self as method, Request as Method};
use lsp_types::*;
use serde_json::Value;

use super::diagnostics::converted;
use super::documents::Documents;
use super::rule_set::RuleSet;
use crate::editor::{Completion, CompletionKind, Highlight};
use crate::format;
use crate::syntax::{Span, quote};

/// A token's type is sent as its index here.
const TOKEN_TYPES: [(Highlight, SemanticTokenType); 10] = [
    (Highlight::Comment, SemanticTokenType::COMMENT),
    (Highlight::Keyword, SemanticTokenType::KEYWORD),
    (Highlight::Operator, SemanticTokenType::OPERATOR),
    (Highlight::Number, SemanticTokenType::NUMBER),
    (Highlight::Text, SemanticTokenType::STRING),
    (Highlight::Type, SemanticTokenType::TYPE),
    (Highlight::Constant, SemanticTokenType::MACRO),
    (Highlight::Label, SemanticTokenType::PARAMETER),
    (Highlight::Field, SemanticTokenType::PROPERTY),
    (Highlight::Function, SemanticTokenType::FUNCTION),
];

pub fn capabilities() -> ServerCapabilities {
    let sync = TextDocumentSyncOptions {
        open_close: Some(true),
        change: Some(TextDocumentSyncKind::FULL),
        save: Some(true.into()),
        ..TextDocumentSyncOptions::default()
    };
    let completion =
        CompletionOptions { trigger_characters: Some(vec![".".into(), "$".into()]), ..CompletionOptions::default() };
    let rename = RenameOptions { prepare_provider: Some(true), work_done_progress_options: Default::default() };
    let tokens = SemanticTokensOptions {
        legend: SemanticTokensLegend { token_types: TOKEN_TYPES.map(|(_, name)| name).into(), token_modifiers: vec![] },
        full: Some(SemanticTokensFullOptions::Bool(true)),
        ..SemanticTokensOptions::default()
    };
    ServerCapabilities {
        text_document_sync: Some(sync.into()),
        completion_provider: Some(completion),
        hover_provider: Some(true.into()),
        definition_provider: Some(OneOf::Left(true)),
        rename_provider: Some(OneOf::Right(rename)),
        code_action_provider: Some(true.into()),
        document_formatting_provider: Some(OneOf::Left(true)),
        semantic_tokens_provider: Some(tokens.into()),
        ..ServerCapabilities::default()
    }
}

/// The error is a message for the user.
type Answer<M> = Result<<M as Method>::Result, String>;

pub fn answer(documents: &mut Documents, Request { id, method, params }: Request) -> Response {
    let result = match &*method {
        method::Completion::METHOD => call::<method::Completion>(complete, documents, params),
        method::HoverRequest::METHOD => call::<method::HoverRequest>(hover, documents, params),
        method::GotoDefinition::METHOD => call::<method::GotoDefinition>(definitions, documents, params),
        method::PrepareRenameRequest::METHOD => call::<method::PrepareRenameRequest>(prepare_rename, documents, params),
        method::Rename::METHOD => call::<method::Rename>(rename, documents, params),
        method::CodeActionRequest::METHOD => call::<method::CodeActionRequest>(quick_fixes, documents, params),
        method::Formatting::METHOD => call::<method::Formatting>(formatting, documents, params),
        method::SemanticTokensFullRequest::METHOD => {
            call::<method::SemanticTokensFullRequest>(tokens, documents, params)
        }
        _ => Err((ErrorCode::MethodNotFound, format!("cantab does not answer {method}"))),
    };
    match result {
        Ok(value) => Response::new_ok(id, value),
        Err((code, message)) => Response::new_err(id, code as i32, message),
    }
}

fn call<M: Method>(
    handler: fn(&mut Documents, M::Params) -> Answer<M>,
    documents: &mut Documents,
    params: Value,
) -> Result<Value, (ErrorCode, String)> {
    let params = serde_json::from_value(params).map_err(|error| (ErrorCode::InvalidParams, error.to_string()))?;
    let result = handler(documents, params).map_err(|message| (ErrorCode::RequestFailed, message))?;
    Ok(serde_json::to_value(result).expect("the protocol's types are JSON"))
}

fn file_of(documents: &mut Documents, document: &TextDocumentIdentifier) -> Result<(Rc<RuleSet>, u32), String> {
    documents.rule_set_of(&document.uri).ok_or_else(|| format!("{} is not open", document.uri))
}

/// The set, the file's number, and the offset in the file.
fn place_of(documents: &mut Documents, place: &TextDocumentPositionParams) -> Result<(Rc<RuleSet>, u32, u32), String> {
    let (set, file) = file_of(documents, &place.text_document)?;
    let offset = set.offset(file, place.position);
    Ok((set, file, offset))
}

fn markdown(value: String) -> MarkupContent {
    MarkupContent { kind: MarkupKind::Markdown, value }
}

fn complete(documents: &mut Documents, params: CompletionParams) -> Answer<method::Completion> {
    let (set, file, offset) = place_of(documents, &params.text_document_position)?;
    let (typed, completions) = set.analysis.completions(file, offset);
    let item = |Completion { kind, text, detail, documentation }| CompletionItem {
        kind: Some(match kind {
            CompletionKind::Label => CompletionItemKind::VARIABLE,
            CompletionKind::Field => CompletionItemKind::FIELD,
            CompletionKind::Type => CompletionItemKind::CLASS,
            CompletionKind::Constant => CompletionItemKind::CONSTANT,
            CompletionKind::Function => CompletionItemKind::FUNCTION,
            CompletionKind::Keyword => CompletionItemKind::KEYWORD,
        }),
        detail,
        documentation: documentation.map(|text| Documentation::MarkupContent(markdown(text.into()))),
        sort_text: Some(format!("{}{text}", kind as u8)),
        text_edit: Some(TextEdit::new(set.range(typed), text.clone()).into()),
        label: text,
        ..CompletionItem::default()
    };
    Ok(Some(completions.into_iter().map(item).collect::<Vec<_>>().into()))
}

fn hover(documents: &mut Documents, params: HoverParams) -> Answer<method::HoverRequest> {
    let (set, file, offset) = place_of(documents, &params.text_document_position_params)?;
    let hover = |(span, text)| Hover { contents: HoverContents::Markup(markdown(text)), range: Some(set.range(span)) };
    Ok(set.analysis.hover(file, offset).map(hover))
}

fn definitions(documents: &mut Documents, params: GotoDefinitionParams) -> Answer<method::GotoDefinition> {
    let (set, file, offset) = place_of(documents, &params.text_document_position_params)?;
    let places = set.analysis.definitions_at(file, offset);
    Ok(Some(places.into_iter().map(|span| set.location(span)).collect::<Vec<_>>().into()))
}

fn prepare_rename(
    documents: &mut Documents,
    place: TextDocumentPositionParams,
) -> Answer<method::PrepareRenameRequest> {
    let (set, file, offset) = place_of(documents, &place)?;
    let name = set.analysis.renamable_at(file, offset).map_err(|error| error.to_string())?;
    Ok(Some(PrepareRenameResponse::Range(set.range(name.span))))
}

fn rename(documents: &mut Documents, params: RenameParams) -> Answer<method::Rename> {
    // The edits go into files that are not open too, which may have changed since they were read.
    documents.forget_rule_sets();
    let (set, file, offset) = place_of(documents, &params.text_document_position)?;
    let (places, new_name) = set.analysis.rename(file, offset, &params.new_name).map_err(|error| error.to_string())?;
    Ok(Some(set.edit(&places, &new_name)))
}

fn quick_fixes(documents: &mut Documents, params: CodeActionParams) -> Answer<method::CodeActionRequest> {
    let (set, file) = file_of(documents, &params.text_document)?;
    let (start, end) = (set.offset(file, params.range.start), set.offset(file, params.range.end));
    let sources = &set.analysis.sources;
    let mut actions = Vec::new();
    for diagnostic in &set.analysis.diagnostics {
        let is_asked_for = diagnostic.span.file == file && diagnostic.span.start <= end && start <= diagnostic.span.end;
        let Some((place, text)) = diagnostic.edit(sources).filter(|_| is_asked_for) else { continue };
        let title = match (sources.snippet(place), text.trim()) {
            (old, "") => format!("Remove {}", quote(old)),
            ("", new) => format!("Add {}", quote(new)),
            (_, new) => format!("Write {}", quote(new)),
        };
        actions.push(CodeActionOrCommand::CodeAction(CodeAction {
            title,
            kind: Some(CodeActionKind::QUICKFIX),
            diagnostics: Some(vec![converted(&set, diagnostic)]),
            edit: Some(set.edit(&[place], &text)),
            is_preferred: Some(true),
            ..CodeAction::default()
        }));
    }
    Ok(Some(actions))
}

/// A file with a syntax error is left as it is.
fn formatting(documents: &mut Documents, params: DocumentFormattingParams) -> Answer<method::Formatting> {
    let (set, file) = file_of(documents, &params.text_document)?;
    let (sources, original) = (&set.analysis.sources, &set.files[file as usize].text);
    let Ok(formatted) = format::format(sources, file) else { return Ok(None) };
    let formatted = format::in_style_of(original, &formatted);
    let whole = set.range(Span { file, start: 0, end: sources.text(file).len() as u32 });
    Ok(Some(if formatted == *original { Vec::new() } else { vec![TextEdit::new(whole, formatted)] }))
}

fn tokens(documents: &mut Documents, params: SemanticTokensParams) -> Answer<method::SemanticTokensFullRequest> {
    let (set, file) = file_of(documents, &params.text_document)?;
    let mut data = Vec::new();
    let mut last = Position::default();
    for (span, highlight) in set.analysis.highlights(file) {
        let Range { start, end } = set.range(span);
        let token_type = TOKEN_TYPES.iter().position(|(listed, _)| *listed == highlight).expect("all are listed");
        data.push(SemanticToken {
            delta_line: start.line - last.line,
            delta_start: start.character - if start.line == last.line { last.character } else { 0 },
            length: end.character - start.character,
            token_type: token_type as u32,
            token_modifiers_bitset: 0,
        });
        last = start;
    }
    Ok(Some(SemanticTokens { result_id: None, data }.into()))
}
