import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { SandboxError } from './errors.js';
import { PortTakenError } from './process.js';

const ATTEMPTS = 5;

/**
 * Finds a free loopback port. It is below the kernel's ephemeral range, so outgoing connections and `listen(0)` cannot
 * take it while its server is stopped.
 */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const port = randomInt(12_000, 30_000);
    if (await canListen(port)) return port;
  }
  throw new SandboxError('found no free port on 127.0.0.1');
}

/** Retries a start that failed because another process took the port between the check and the bind. */
export async function retryingPortRaces<T>(start: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await start();
    } catch (error) {
      if (!(error instanceof PortTakenError) || attempt === ATTEMPTS) throw error;
    }
  }
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().on('error', () => resolve(false));
    server.listen(port, '127.0.0.1', () => server.close(() => resolve(true)));
  });
}
