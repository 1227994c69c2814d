import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import https from 'node:https';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { createSecureContext } from 'node:tls';
import type { KubeObject } from '../../src/kube/object.js';
import type { ControlPlane } from '../../src/sandbox/control-plane.js';
import { FollowedObjects } from './followed-objects.js';

/** The same as the syncer's default concurrency. */
const CONCURRENCY = 16;

export async function inParallel(count: number, work: (index: number) => Promise<unknown>): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, worker));
}

/** The baseline: Node's own HTTPS client on kept-alive connections, and nothing else. */
export class BareClient {
  private constructor(
    readonly plane: ControlPlane,
    private readonly agent: https.Agent,
  ) {}

  static async to(plane: ControlPlane): Promise<BareClient> {
    const { certPem: cert, keyPem: key } = await plane.credentialsFor('bare', ['system:masters']);
    const secureContext = createSecureContext({ ca: plane.caPem, cert, key });
    return new BareClient(plane, new https.Agent({ keepAlive: true, secureContext }));
  }

  async send(method: string, path: string, body?: object): Promise<string> {
    const response = await this.open(method, path, body);
    const answer = await text(response);
    if ((response.statusCode ?? 0) >= 300) throw new Error(`${method} ${path}: ${answer}`);
    return answer;
  }

  async list(path: string): Promise<KubeObject[]> {
    return (JSON.parse(await this.send('GET', path)) as { items: KubeObject[] }).items;
  }

  /** Watches a collection until `close`. Returns a function that waits for an event whose text contains a marker. */
  async watch(path: string): Promise<(mark: string) => Promise<number>> {
    const waiting = new Map<string, (atMs: number) => void>();
    await this.watchLines(path, (line) => {
      const atMs = performance.now();
      for (const [mark, resolve] of waiting) if (line.includes(mark) && waiting.delete(mark)) resolve(atMs);
    });
    return async (mark) => new Promise((resolve) => waiting.set(mark, resolve));
  }

  /** Keeps the objects of a collection current until `close`. */
  async follow(path: string): Promise<FollowedObjects> {
    const objects = new FollowedObjects();
    await this.watchLines(path, (line) => objects.noteLine(line));
    return objects;
  }

  close(): void {
    this.agent.destroy();
  }

  private async watchLines(path: string, onLine: (line: string) => void): Promise<void> {
    createInterface({ input: await this.open('GET', `${path}?watch=1&resourceVersion=0`) })
      .on('error', () => undefined)
      .on('line', onLine);
  }

  private async open(method: string, path: string, body?: object): Promise<IncomingMessage> {
    const headers = { 'content-type': method === 'PATCH' ? 'application/merge-patch+json' : 'application/json' };
    const request = https.request(this.plane.url + path, { method, headers, agent: this.agent });
    request.on('error', () => undefined).end(body && JSON.stringify(body));
    return ((await once(request, 'response')) as [IncomingMessage])[0];
  }
}
