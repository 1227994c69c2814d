import { parseJson } from '../json/text.js';
import { at, type Json, listAt, numberAt, textAt } from '../json/value.js';
import { SandboxError } from './errors.js';
import { followLines } from './follow-lines.js';

/** A create, update, patch, delete or deletecollection request that the server answered, even with an error. */
export interface AuditedWrite {
  verb: string;
  /** The plural, without its group. */
  resource: string;
  subresource?: string;
  namespace?: string;
  name?: string;
  dryRun: boolean;
  code: number;
  /** The request body of a patch or a delete. It is omitted for Secrets. */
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
    // An access review is sent as a create, but stores nothing.
    { level: 'None', resources: [{ group: 'authorization.k8s.io', resources: ['selfsubjectaccessreviews'] }] },
    // A delete's body contains only options, and only the body shows whether the delete was a dry run.
    { level: 'Request', verbs: DELETES },
    { level: 'Metadata', verbs: ['patch'], resources: [{ group: '', resources: ['secrets'] }] },
    { level: 'Request', verbs: ['patch'] },
    { level: 'Metadata', verbs: ['create', 'update'] },
  ],
};

// The server cannot audit a patch whose body is not JSON. It prints this line to its own log instead.
const LOST_ENTRY = / AUDIT: .* user="([^"]*)" .* uri="([^"]*)"/;

/** Follows an API server's audit log. Each line is parsed once. */
export class AuditLog {
  readonly #byUser = new Map<string, AuditedWrite[]>();
  readonly #lostUriByUser = new Map<string, string>();
  readonly #followers: readonly (() => Promise<void>)[];

  constructor(auditLog: string, serverLog: string) {
    this.#followers = [
      followLines(auditLog, (line) => this.#add(parseJson(line))),
      followLines(serverLog, (line) => {
        const [, user, uri] = LOST_ENTRY.exec(line) ?? [];
        if (user !== undefined && uri !== undefined) this.#lostUriByUser.set(user, uri);
      }),
    ];
  }

  /**
   * Returns the user's writes so far, oldest first. Throws if one was not audited, because the count would be too low.
   */
  async writes(user: string): Promise<AuditedWrite[]> {
    await Promise.all(this.#followers.map((catchUp) => catchUp()));
    const lost = this.#lostUriByUser.get(user);
    if (lost !== undefined) {
      throw new SandboxError(`the server could not audit a write by ${user} to ${lost}; send patches as JSON`);
    }
    return [...(this.#byUser.get(user) ?? [])];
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
