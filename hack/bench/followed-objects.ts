import type { KubeObject } from '../../src/kube/object.js';

const DEADLINE_MS = 30_000;

/** The latest state of the objects that one watch shows. One caller at a time may wait for each name. */
export class FollowedObjects {
  private readonly objects = new Map<string, KubeObject>();
  private readonly waiting = new Map<string, () => void>();

  noteLine(line: string): void {
    const { type, object } = JSON.parse(line) as { type: string; object: KubeObject };
    if (type === 'ERROR') throw new Error(`a watch has failed: ${line}`);
    const { name } = object.metadata;
    if (type === 'DELETED') this.objects.delete(name);
    else this.objects.set(name, object);
    this.waiting.get(name)?.();
  }

  async until(name: string, isReached: (object: KubeObject) => boolean): Promise<KubeObject> {
    for (;;) {
      const object = this.objects.get(name);
      if (object && isReached(object)) return object;
      await this.nextChange(name);
    }
  }

  async untilGone(name: string): Promise<void> {
    while (this.objects.has(name)) await this.nextChange(name);
  }

  private async nextChange(name: string): Promise<void> {
    const deadline = setTimeout(() => {
      throw new Error(`${name} has not changed for ${DEADLINE_MS / 1000} s`);
    }, DEADLINE_MS);
    await new Promise<void>((resolve) => this.waiting.set(name, resolve));
    clearTimeout(deadline);
    this.waiting.delete(name);
  }
}
