interface LinkedNode<T> {
  item: T;
  next?: LinkedNode<T>;
}

/** A linked list, because removing the first item of a large array or `Set` does not take constant time. */
class Fifo<T> {
  private first?: LinkedNode<T>;
  private last?: LinkedNode<T>;

  get isEmpty(): boolean {
    return this.first === undefined;
  }

  push(item: T): void {
    const node = { item };
    if (this.last) this.last.next = node;
    else this.first = node;
    this.last = node;
  }

  shift(): T | undefined {
    const node = this.first;
    this.first = node?.next;
    if (!this.first) this.last = undefined;
    return node?.item;
  }
}

/** A queue of unique keys. Groups are served round-robin, and the keys of one group are served in order. */
export class FairKeyQueue {
  private readonly keys = new Set<string>();
  private readonly groups = new Map<string, Fifo<string>>();
  private groupOrder = new Fifo<string>();

  constructor(private readonly groupOf: (key: string) => string) {}

  get size(): number {
    return this.keys.size;
  }

  add(key: string): void {
    if (this.keys.has(key)) return;
    const name = this.groupOf(key);
    const group = this.groups.get(name) ?? new Fifo<string>();
    if (group.isEmpty) {
      this.groups.set(name, group);
      this.groupOrder.push(name);
    }
    group.push(key);
    this.keys.add(key);
  }

  take(): string | undefined {
    const name = this.groupOrder.shift();
    if (name === undefined) return undefined;
    const group = this.groups.get(name);
    const key = group?.shift();
    if (group?.isEmpty === false) this.groupOrder.push(name);
    else this.groups.delete(name);
    if (key !== undefined) this.keys.delete(key);
    return key;
  }

  clear(): void {
    this.keys.clear();
    this.groups.clear();
    this.groupOrder = new Fifo();
  }
}
