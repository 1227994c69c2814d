/** What each key looked up when it was last worked on, so that it can be worked on again when that changes. */
export class Dependencies {
  private readonly ofKey = new Map<string, Set<string>>();
  private readonly onTopic = new Map<string, Set<string>>();

  add(key: string, topic: string): void {
    this.ofKey.set(key, (this.ofKey.get(key) ?? new Set<string>()).add(topic));
    this.onTopic.set(topic, (this.onTopic.get(topic) ?? new Set<string>()).add(key));
  }

  clear(key: string): void {
    for (const topic of this.ofKey.get(key) ?? []) {
      const keys = this.onTopic.get(topic);
      keys?.delete(key);
      if (keys?.size === 0) this.onTopic.delete(topic);
    }
    this.ofKey.delete(key);
  }

  dependents(topic: string): string[] {
    return [...(this.onTopic.get(topic) ?? [])];
  }
}
