/** What each key looked up when it was last worked on, so that it can be worked on again when that changes. */
export class Dependencies {
  private readonly ofKey = new Map<string, Set<string>>();
  private readonly onTopic = new Map<string, Set<string>>();

  add(key: string, dependencyKey: string): void {
    this.ofKey.set(key, (this.ofKey.get(key) ?? new Set<string>()).add(dependencyKey));
    this.onTopic.set(dependencyKey, (this.onTopic.get(dependencyKey) ?? new Set<string>()).add(key));
  }

  clear(key: string): void {
    for (const dependencyKey of this.ofKey.get(key) ?? []) {
      const keys = this.onTopic.get(dependencyKey);
      keys?.delete(key);
      if (keys?.size === 0) this.onTopic.delete(dependencyKey);
    }
    this.ofKey.delete(key);
  }

  dependents(dependencyKey: string): string[] {
    return [...(this.onTopic.get(dependencyKey) ?? [])];
  }
}
