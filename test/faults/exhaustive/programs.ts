// Starts the built program for one case. Each start has a name of its own, by which the proxies know its requests.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { parse as parseYaml } from 'yaml';
import type * as Built from '../../../src/cli/program.js';
import type { ProxiedRequest } from '../../support/proxy.js';
import { senderOf, SIDES, until, type Stage } from '../stage.js';
import type { Launch, Program, World } from './scenario.js';

const PRELOADS = ['../../support/fast-tls.cjs', 'skip-time.cjs'].flatMap((file) => [
  '--require',
  fileURLToPath(new URL(file, import.meta.url)),
]);
const envNow = () => ({ PATH: process.env.PATH });

interface Execution {
  readonly exited: Promise<number>;
  signal(signal: 'SIGTERM' | 'SIGKILL' | 'SIGUSR2'): void;
}

/** One start of a program. Once it is killed, the proxies refuse its requests, and its output is dropped. */
export interface Instance extends Execution {
  readonly name: string;
  readonly id: string;
  readonly args: readonly string[];
  isKilled: boolean;
  output: string;
  status?: number;
}

function inProcess({ runProgram }: typeof Built, args: string[], print: (text: string) => void): Execution {
  const stop = new AbortController();
  const output = new Writable({
    write(chunk, _, done) {
      print(String(chunk));
      done();
    },
  });
  const io = { stdin: Readable.from([]), stdout: output, stderr: output, env: envNow(), signal: stop.signal };
  return { exited: runProgram(args, io).finally(() => stop.abort()), signal: () => stop.abort() };
}

function asProcess(program: string, args: string[], print: (text: string) => void): Execution {
  const child = spawn(process.execPath, [...PRELOADS, program, ...args], {
    env: envNow(),
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', print);
  return { exited: once(child, 'close').then(([status]) => status ?? 1), signal: (signal) => child.kill(signal) };
}

let startCount = 0;

export class Programs {
  output = '';
  private readonly instances = new Map<string, Instance>();
  private readonly directory: string;

  constructor(
    private readonly stage: Stage,
    private readonly built: string,
    private readonly usesProcesses: boolean,
  ) {
    this.directory = mkdtempSync(join(stage.sandbox.directory, 'case-'));
  }

  /** Undefined for a request of an earlier case. */
  senderOf(request: ProxiedRequest): Instance | undefined {
    return this.instances.get(senderOf(request) ?? '');
  }

  async start(name: string, program: Program, world: World): Promise<Instance> {
    const id = `start-${++startCount}`;
    const args = await program(this.launchOf(id), world);
    const print = (text: string) => {
      const printer = this.instances.get(id);
      if (printer?.isKilled) return;
      if (printer) printer.output += text;
      this.output += text;
      this.stage.trace(`  ${id}: ${text.trimEnd()}`);
    };
    this.stage.trace(`${name} starts as ${id}`);
    const execution = this.usesProcesses
      ? asProcess(this.built, args, print)
      : inProcess(await import(new URL('program.js', pathToFileURL(this.built)).href), args, print);
    const instance: Instance = { ...execution, name, id, args, isKilled: false, output: '' };
    void execution.exited.then((status) => (instance.status = status));
    this.instances.set(id, instance);
    return instance;
  }

  kill(instance: Instance): void {
    instance.isKilled = true;
    instance.signal('SIGKILL');
    for (const side of SIDES) this.stage.proxies[side].breakWatches('reset', (one) => senderOf(one) === instance.id);
  }

  async skipTime(instance: Instance): Promise<void> {
    const { length } = this.output;
    instance.signal('SIGUSR2');
    await until('the clock to move', () => this.output.includes('an hour has passed', length) || instance.isKilled);
  }

  async end(): Promise<void> {
    for (const instance of this.instances.values()) this.kill(instance);
    await Promise.all([...this.instances.values()].map(async ({ exited }) => exited));
    rmSync(this.directory, { recursive: true });
  }

  private launchOf(id: string): Launch {
    const file = (name: string, content: unknown) => {
      const path = join(this.directory, id, name);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
      return path;
    };
    return {
      file,
      kubeconfig: (side) => {
        const kubeconfig = parseYaml(readFileSync(this.stage.proxies[side].kubeconfig, 'utf8'));
        kubeconfig.users[0].user.token = id;
        return file(`${side}.kubeconfig`, kubeconfig);
      },
    };
  }
}
