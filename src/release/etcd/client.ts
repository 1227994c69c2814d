// A client for the few calls that we make to etcd. It uses etcd's JSON gateway, so it needs no gRPC library.
import { request } from 'node:https';
import { connect, isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls } from 'node:tls';
import { tryParseJson } from '../../json/text.js';
import { at, textAt, type Json } from '../../json/value.js';
import type { SecretFiles } from '../release.js';

const TIMEOUT_MS = 10_000;

export interface EtcdEndpoint {
  /** The member's name, for messages. */
  readonly name: string;
  /** The DNS name or IP address that the member's certificate must have. */
  readonly host: string;
  /** Opens a new connection to the member's client port. */
  readonly dial: () => Promise<Duplex>;
}

/** etcd has answered, and has refused the request. */
export class EtcdRefusal extends Error {}

/** The answer is larger than the caller allows. */
export class EtcdAnswerTooLarge extends Error {}

export interface MemberStatus {
  readonly isLeader: boolean;
  readonly revision: string;
  readonly fileBytes: number;
  readonly usedBytes: number;
}

export function dialTcp(host: string, port: number): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port, timeout: TIMEOUT_MS }, () => resolve(socket.setTimeout(0)));
    socket.on('error', reject).on('timeout', () => socket.destroy(new Error(`${host}:${port} does not answer`)));
  });
}

async function readAnswer(response: AsyncIterable<Buffer>, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw new EtcdAnswerTooLarge(`etcd's answer has more than ${maxBytes} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** Talks to one member. Each call has its own connection, so nothing stays open between calls. */
export class EtcdClient {
  /** `files` are those of the `control-plane` Secret. */
  constructor(
    private readonly endpoint: EtcdEndpoint,
    private readonly files: SecretFiles,
    readonly signal: AbortSignal,
  ) {}

  get name(): string {
    return this.endpoint.name;
  }

  /** Calls a method such as `kv/range`. In the answer, 64-bit numbers are strings, and zero values are absent. */
  async call(method: string, body: Json = {}, timeoutMs = TIMEOUT_MS, maxBytes = Infinity): Promise<Json> {
    return tryParseJson(await this.send(`/v3/${method}`, JSON.stringify(body), timeoutMs, maxBytes)) ?? {};
  }

  async status(): Promise<MemberStatus> {
    const status = await this.call('maintenance/status');
    const leader = textAt(status, 'leader');
    const fileBytes = Number(at(status, 'dbSize'));
    return {
      isLeader: leader === textAt(status, 'header', 'member_id'),
      revision: textAt(status, 'header', 'revision') ?? '0',
      fileBytes,
      usedBytes: Number(at(status, 'dbSizeInUse') ?? fileBytes),
    };
  }

  /** Resolves only if this member has a quorum, and has applied every write that the cluster has acknowledged. */
  async confirmQuorum(): Promise<void> {
    await this.call('kv/range', { key: btoa('health') });
  }

  /** The size of the file at which etcd raises the NOSPACE alarm. Before etcd 3.6, only a metric tells it. */
  async quotaBytes(): Promise<number> {
    const metrics = await this.send('/metrics', undefined, TIMEOUT_MS);
    const quota = /^etcd_server_quota_backend_bytes (\S+)$/m.exec(metrics)?.[1];
    if (quota === undefined) throw new Error(`etcd in ${this.name} lacks the metric etcd_server_quota_backend_bytes`);
    return Number(quota);
  }

  private async send(path: string, body: string | undefined, timeoutMs: number, maxBytes = Infinity): Promise<string> {
    const { host, dial } = this.endpoint;
    const { 'etcd-ca.crt': ca, 'etcd-client.crt': cert, 'etcd-client.key': key } = this.files;
    const servername = isIP(host) ? undefined : host;
    const socket = await dial();
    // Not AbortSignal.any: on some versions of Node, a long-lived signal keeps a reference for each use.
    const timer = setTimeout(() => socket.destroy(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    try {
      const { status, answer } = await new Promise<{ status: number | undefined; answer: string }>(
        (resolve, reject) => {
          socket.on('error', reject);
          const createConnection = (): Socket => connectTls({ socket, host, servername, ca, cert, key });
          request({ host, path, method: body ? 'POST' : 'GET', createConnection, signal: this.signal }, (response) => {
            readAnswer(response, maxBytes).then((answer) => resolve({ status: response.statusCode, answer }), reject);
          })
            .on('error', reject)
            .end(body);
        },
      ).catch((cause: unknown) => {
        if (cause instanceof EtcdAnswerTooLarge) throw cause;
        throw new Error(`etcd in ${this.name} did not answer ${path}: ${(cause as Error).message}`, { cause });
      });
      if (status === 200) return answer;
      const reason = textAt(tryParseJson(answer), 'message') ?? `status ${status ?? 0}`;
      throw new EtcdRefusal(`etcd in ${this.name} refused ${path}: ${reason}`);
    } finally {
      clearTimeout(timer);
      socket.destroy();
    }
  }
}
