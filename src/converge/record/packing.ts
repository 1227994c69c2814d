// The stored form of a record, and how it is kept within the size of a Secret.
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Json } from '../../json/value.js';
import type { RecordState, Problem } from './record.js';

/** The API server's limit on the data of a Secret. */
const MAX_PACKED_BYTES = 2 ** 20;
const MAX_UNPACKED_BYTES = 32 * 2 ** 20;
/** The fraction of both limits above which verdicts lose their messages. The rest is room for what must not be lost. */
const FULL_AT_FRACTION = 0.6;

const OMITTED_MESSAGE = 'the reason was omitted to keep the record small; run vcsync status to see it';

export const lacksMessage = ({ message }: Problem): boolean => message === OMITTED_MESSAGE;

export interface PackedRecord {
  readonly data: Buffer;
  /** The larger of its fractions of the two limits. Above 1, it cannot be stored. */
  readonly fractionOfLimit: number;
}

/** Whether a record takes no verdicts on further objects. */
export const isFull = ({ fractionOfLimit }: Pick<PackedRecord, 'fractionOfLimit'>): boolean =>
  fractionOfLimit > FULL_AT_FRACTION;

const fractionOf = (data: Buffer, text: string | Buffer): number =>
  Math.max(data.length / MAX_PACKED_BYTES, Buffer.byteLength(text) / MAX_UNPACKED_BYTES);

function pack(state: RecordState): PackedRecord {
  const text = JSON.stringify(state);
  const data = gzipSync(text);
  return { data, fractionOfLimit: fractionOf(data, text) };
}

/** Throws if the data is damaged. */
export function unpack(data: Buffer): { stored: Json; fractionOfLimit: number } {
  const text = gunzipSync(data, { maxOutputLength: MAX_UNPACKED_BYTES });
  return { stored: JSON.parse(text.toString()) as Json, fractionOfLimit: fractionOf(data, text) };
}

/** What is left tells a restart that the verdict has been reported. Other states need their fields to be recognised. */
function shortened(problem: Problem): Problem {
  const fields = problem.state === 'refused' || problem.state === 'warning' ? [] : problem.fields;
  return { ...problem, fields, message: OMITTED_MESSAGE };
}

/**
 * Packs a draft, and changes it where it is too large. The oldest verdicts lose their messages first. If that is not
 * enough to store it, the newest verdicts are dropped.
 */
export function packToFit(draft: RecordState): PackedRecord {
  for (;;) {
    const packed = pack(draft);
    if (!isFull(packed)) return packed;
    const all = Object.entries(draft.verdicts);
    const detailed = all.filter(([, problems]) => !problems.every(lacksMessage));
    if (detailed.length > 0) {
      for (const [key, problems] of detailed.slice(0, Math.max(100, detailed.length / 2)))
        draft.verdicts[key] = problems.map(shortened);
    } else if (packed.fractionOfLimit > 1 && all.length > 0) {
      draft.verdicts = Object.fromEntries(all.slice(0, all.length * 0.9));
    } else {
      return packed;
    }
  }
}
