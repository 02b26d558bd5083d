// A file that was dropped or opened, as text.

const MOST_BYTES = 4 << 20;

/**
 * As `cantab run` reads it: gzip is unpacked, and a byte-order mark gives the encoding.
 * @param {File} file
 */
export async function textOf(file) {
  const [first, second] = new Uint8Array(await file.slice(0, 2).arrayBuffer());
  const isZipped = first === 0x1f && second === 0x8b;
  const reader = (isZipped ? file.stream().pipeThrough(new DecompressionStream("gzip")) : file.stream()).getReader();
  const pieces = [];
  let size = 0;
  for (;;) {
    const { value } = await reader.read().catch(() => {
      throw new Error(`\`${file.name}\` ${isZipped ? "is not sound gzip" : "cannot be read"}`);
    });
    if (!value) break;
    size += value.length;
    if (size > MOST_BYTES) {
      await reader.cancel();
      throw new Error(
        `\`${file.name}\` is larger than the limit of 4 MiB; try a part of it, or use \`cantab explain\``,
      );
    }
    pieces.push(value);
  }
  const bytes = new Uint8Array(await new Blob(pieces).arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  return new TextDecoder(encoding).decode(bytes);
}
