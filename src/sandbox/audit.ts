import { createReadStream } from 'node:fs';
import { parseJson } from '../json/text.js';
import { at, type Json, listAt, numberAt, textAt } from '../json/value.js';

/** A create, update, patch, delete or deletecollection that the server answered, whether or not it allowed it. */
export interface AuditedWrite {
  verb: string;
  /** The plural, without its group. */
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  dryRun: boolean;
  code: number;
  /** The request body of a patch or a delete. Never given for Secrets. */
  body?: Json;
}

const DELETES = ['delete', 'deletecollection'];

/** The first matching rule wins, and a request that matches none is not logged. */
export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived', 'ResponseStarted'],
  rules: [
    { level: 'None', users: ['system:apiserver'] },
    // A delete's body holds only options, and is the one place that says whether it was a dry run.
    { level: 'Request', verbs: DELETES },
    { level: 'Metadata', verbs: ['patch'], resources: [{ group: '', resources: ['secrets'] }] },
    { level: 'Request', verbs: ['patch'] },
    { level: 'Metadata', verbs: ['create', 'update'] },
  ],
};

/** Follows an API server's audit log. Each line is parsed once. */
export class AuditLog {
  readonly #byUser = new Map<string, AuditedWrite[]>();
  #offset = 0;
  #reading: Promise<void> = Promise.resolve();

  constructor(readonly path: string) {}

  /** All of the user's writes in the file, oldest first. */
  async writes(user: string): Promise<AuditedWrite[]> {
    const read = (): Promise<void> => this.#readNewLines();
    await (this.#reading = this.#reading.then(read, read));
    return [...(this.#byUser.get(user) ?? [])];
  }

  async #readNewLines(): Promise<void> {
    let unfinished = Buffer.alloc(0);
    for await (const chunk of createReadStream(this.path, { start: this.#offset, highWaterMark: 1 << 20 })) {
      const bytes = Buffer.concat([unfinished, chunk as Buffer]);
      const end = bytes.lastIndexOf('\n') + 1;
      for (const line of bytes.toString('utf8', 0, end).split('\n')) if (line !== '') this.#add(parseJson(line));
      this.#offset += end;
      unfinished = bytes.subarray(end);
    }
  }

  #add(event: Json): void {
    const user = textAt(event, 'impersonatedUser', 'username') ?? textAt(event, 'user', 'username') ?? '';
    const writes = this.#byUser.get(user) ?? [];
    writes.push(writeOf(event));
    this.#byUser.set(user, writes);
  }
}

function writeOf(event: Json): AuditedWrite {
  const verb = textAt(event, 'verb') ?? '';
  const resource = textAt(event, 'objectRef', 'resource') ?? '';
  const body = at(event, 'requestObject');
  // The server ignores the query of a delete that has a body.
  const dryRun =
    DELETES.includes(verb) && body !== undefined
      ? listAt(body, 'dryRun').length > 0
      : /[?&]dryRun=All(&|$)/.test(textAt(event, 'requestURI') ?? '');
  const write: AuditedWrite = { verb, resource, dryRun, code: numberAt(event, 'responseStatus', 'code') ?? 0 };
  for (const key of ['subresource', 'namespace', 'name'] as const) {
    const value = textAt(event, 'objectRef', key);
    if (value !== undefined) write[key] = value;
  }
  if (body !== undefined && resource !== 'secrets') write.body = body;
  return write;
}
