import { isUtf8 } from 'node:buffer';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

export interface DecodedText {
  text: string;
  /** The input was not valid UTF-8, so a U+FFFD in `text` may have replaced bytes that could not be decoded. */
  mayBeLossy: boolean;
}

/** Decodes UTF-8, or UTF-16 with a byte order mark, as kubectl does. Converts every line ending to a line feed. */
export function decodeText(input: Uint8Array | string): DecodedText {
  const text = typeof input === 'string' ? input : legacyHookDecode(input);
  return {
    // Files that were joined with `cat` keep their byte order marks, each at the start of a line.
    text: text.replace(/\r\n?/g, '\n').replace(/(^|\n)\uFEFF+/g, '$1'),
    mayBeLossy: typeof input !== 'string' && !isUtf8(input),
  };
}
