import { isUtf8 } from 'node:buffer';

export interface DecodedText {
  text: string;
  /** Whether bytes that are not text in the file's encoding became U+FFFD. */
  lossy: boolean;
}

/** Reads UTF-8 or UTF-16, with or without a byte order mark. Every line ends in a bare line feed. */
export function decodeText(input: Uint8Array | string): DecodedText {
  const { text, lossy } = typeof input === 'string' ? { text: input, lossy: false } : decodeBytes(input);
  // Files joined with `cat` keep their marks, at the start of a line.
  return { text: text.replace(/\r\n?/g, '\n').replace(/(^|\n)\uFEFF+/g, '$1'), lossy };
}

function decodeBytes(input: Uint8Array): DecodedText {
  const bytes = Buffer.from(input.buffer, input.byteOffset, input.byteLength);
  const [first, second] = bytes;
  const bigEndian = (first === 0xfe && second === 0xff) || (first === 0 && second !== 0);
  const littleEndian = (first === 0xff && second === 0xfe) || (first !== 0 && second === 0);
  if (!bigEndian && !littleEndian) return { text: bytes.toString('utf8'), lossy: !isUtf8(bytes) };
  const units = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2)));
  const text = (bigEndian ? units.swap16() : units).toString('utf16le');
  const lossy = units.length < bytes.length;
  return { text: lossy ? `${text}\uFFFD` : text, lossy };
}
