/** A command to suggest in a message. It has both forms, because the syncer does not know how it was installed. */
export function commandHint(command: string, tenant: string, ...flags: string[]): string {
  const withConfig = ['vcsync', command, '-c FILE --tenant', tenant, ...flags].join(' ');
  return `${withConfig} (with the chart, write RELEASE -n NAMESPACE in place of -c FILE)`;
}
