/** The examples of each command, as a map from a description to a command line. */
const EXAMPLES: Readonly<Partial<Record<string, Readonly<Record<string, string>>>>> = {
  vcsync: {
    'Write a config': 'vcsync init',
    'Check it against the clusters': 'vcsync check -c vcsync.yaml',
    'See what would change': 'vcsync plan -c vcsync.yaml',
    'Keep the clusters in sync': 'vcsync run -c vcsync.yaml',
  },
  init: {
    'Write vcsync.yaml, to edit by hand': 'vcsync init',
    'For two contexts of your own kubeconfig': 'vcsync init --tenant shop --context shop --host-context prod',
  },
  'from-vcluster': {
    'Convert the values of the release team-a': 'vcsync from-vcluster vcluster.yaml --tenant team-a > vcsync.yaml',
  },
  check: {
    'Check every tenant': 'vcsync check -c vcsync.yaml',
    'Check one tenant, with JSON output': 'vcsync check -c vcsync.yaml --tenant team-a -o json',
    "Check a release of the chart, and its syncer's permissions": 'vcsync check team-a -n team-a',
  },
  operator: { 'Serve the Tenants of a host from your own machine': 'vcsync operator --kubeconfig host.kubeconfig' },
  run: { 'Sync, and log every object that is reconciled': 'vcsync run -c vcsync.yaml --log-level debug' },
  sync: {
    'Sync every tenant': 'vcsync sync -c vcsync.yaml',
    'Retry what the host refused, for example after you raise a quota':
      'vcsync sync -c vcsync.yaml --tenant team-a --retry',
  },
  plan: {
    'Show each change, field by field': 'vcsync plan -c vcsync.yaml',
    'Fail a CI job if anything would change': 'vcsync plan -c vcsync.yaml --exit-code -o json',
    'For a release of the chart': 'vcsync plan team-a -n team-a',
  },
  apply: {
    'See what applying a folder would do': 'vcsync apply -f manifests --name base --dry-run',
    'Apply it, delete the objects that were removed from it, and wait':
      'vcsync apply -f manifests --name base --prune --wait',
    'Replace objects whose immutable fields changed': 'vcsync apply -f manifests --name base --rules rules.yaml',
  },
  replace: {
    'See which objects have a changed immutable field': 'vcsync replace -f web.yaml --strategy orphan --dry-run',
    'Replace them and keep their Pods, before helm upgrade':
      'helm template web ./chart -n shop | vcsync replace -f - -n shop --strategy orphan',
  },
  resume: {
    'List the held deletes, and confirm them': 'vcsync resume -c vcsync.yaml --tenant team-a',
    'For a release of the chart': 'vcsync resume team-a -n team-a',
  },
  history: {
    "Show a bundle's last runs": 'vcsync history -c vcsync.yaml --tenant team-a --bundle base',
    'For a release of the chart': 'vcsync history team-a -n team-a --bundle coredns',
  },
  trigger: {
    'Run a bundle now': 'vcsync trigger -c vcsync.yaml --tenant team-a --bundle base',
    'For a release of the chart': 'vcsync trigger team-a -n team-a --bundle coredns',
  },
  sandbox: { 'Start two clusters, with their kubeconfigs and a config in ./try': 'vcsync sandbox --dir try' },
  list: {
    'See every tenant of a host': 'vcsync list -A',
    'For one namespace, as JSON': 'vcsync list -n team-a -o json',
  },
  status: {
    'See why objects are missing on the host': 'vcsync status -c vcsync.yaml --tenant team-a',
    'For a release of the chart': 'vcsync status team-a -n team-a',
  },
  explain: {
    'See why a Pod is not running': 'vcsync explain -c vcsync.yaml pod shop/web',
    'For an object with no namespace, as JSON': 'vcsync explain -c vcsync.yaml --tenant team-a sc fast -o json',
    'For a release of the chart': 'vcsync explain team-a -n team-a pod shop/web',
  },
  name: {
    "Find a Pod's copy on the host": 'vcsync name -c vcsync.yaml pod default/web',
    'Find the source of a copy': 'vcsync name -c vcsync.yaml --from-host pod COPY',
    'For a release of the chart': 'vcsync name team-a -n team-a pod default/web',
  },
  rbac: {
    'Grant the RBAC permissions to the ServiceAccount vcsync': 'vcsync rbac -c vcsync.yaml | kubectl apply -f -',
    'Print them for a user': 'vcsync rbac -c vcsync.yaml --user syncer',
  },
  teardown: {
    "Remove a tenant's copies, but keep its volumes": 'vcsync teardown -c vcsync.yaml --tenant team-a',
    'Do the same if the tenant cluster no longer exists': 'vcsync teardown -c vcsync.yaml --tenant team-a --host-only',
  },
  connect: {
    "Run one command in the tenant's cluster": 'vcsync connect team-a -n team-a -- kubectl get pods',
    'Write its kubeconfig to a file': 'vcsync connect team-a -n team-a --write team-a.kubeconfig',
    'Write one that expires and can be revoked':
      'vcsync connect team-a -n team-a --service-account people/ana --cluster-role edit --write ana.kubeconfig',
  },
  certificates: { 'Renew the certificates that are due, and exit': 'vcsync certificates team-a -n team-a' },
  'etcd-join': {
    'Prepare the first member': 'vcsync etcd-join team-a-control-plane-0 --domain team-a-control-plane.team-a.svc',
  },
  cleanup: { 'Finish an uninstall whose hook did not run': 'vcsync cleanup team-a -c config.yaml --tenant team-a' },
  snapshot: {
    'Store a tenant and the files of its volumes': 'vcsync snapshot create team-a -n team-a --repository backups',
    'List its snapshots': 'vcsync snapshot list team-a -n team-a --repository backups',
    'Go back to the newest one': 'vcsync snapshot restore team-a -n team-a --repository backups --id latest',
    'Make the release staging a clone':
      'vcsync snapshot restore staging -n staging --repository backups --id 3f9c1d0a7b2e4c58',
  },
  sleep: {
    'See which Pods would be lost': 'vcsync sleep team-a -n team-a --dry-run',
    'Put a tenant to sleep': 'vcsync sleep team-a -n team-a',
  },
  wake: { 'Wake a tenant': 'vcsync wake team-a -n team-a' },
  schema: {
    "Save the config's schema for an editor": 'vcsync schema > vcsync.schema.json',
    'Print the schema of the JSON output of plan, sync and apply': 'vcsync schema report',
  },
  completion: {
    'In ~/.bashrc': 'eval "$(vcsync completion bash)"',
    'In ~/.zshrc, after compinit': 'eval "$(vcsync completion zsh)"',
    'For fish, once': 'vcsync completion fish > ~/.config/fish/completions/vcsync.fish',
  },
};

/** Returns a command's examples, each as a comment line and a command line. */
export function examplesOf(command: string): string[] {
  return Object.entries(EXAMPLES[command] ?? {}).map(([purpose, line]) => `# ${purpose}\n${line}`);
}

/** Returns the examples that end a command's help. */
export function examplesText(command: string): string {
  const examples = examplesOf(command).map((example) => example.replace(/^/gm, '  '));
  return examples.length > 0 ? `\nExamples:\n${examples.join('\n\n')}` : '';
}
