// A file that was dropped or opened. The server reads its bytes, as `cantab run` would.

const MOST_BYTES = 4 << 20;

/** @param {File} file */
export function isRuleFile(file) {
  return /\.cep$/i.test(file.name);
}

/**
 * @param {File} file
 * @returns {Promise<import("./workspace.js").Document>}
 */
export async function documentOf(file) {
  const { name } = file;
  if (file.size > MOST_BYTES) {
    throw new Error(`\`${name}\` is larger than the limit of 4 MiB; try a part of it, or use \`cantab explain\``);
  }
  const bytes = new Uint8Array(await file.arrayBuffer());
  const text = new TextDecoder("utf-8", { ignoreBOM: !isRuleFile(file) }).decode(bytes);
  if (!text.includes("\ufffd") && !text.includes("\0")) return { name, text };
  if (isRuleFile(file)) throw new Error(`\`${name}\` is not UTF-8; save it as that`);
  return { name, text: "", base64: btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")) };
}
