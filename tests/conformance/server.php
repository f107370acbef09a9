<?php
// PHP's SoapServer for one WSDL. Each line in is a request; each line out has the arguments that
// the server read from it, and a reply made from PHP's own view of the WSDL's types.

foreach (['http', 'https', 'ftp', 'ftps'] as $scheme) {
    if (in_array($scheme, stream_get_wrappers())) {
        stream_wrapper_unregister($scheme);
    }
}

class Service
{
    public $arguments = null;
    public $operation = null;
    public $depth = 0;
    private $results = [];
    private $structs = [];
    private $arrays = [];
    private $aliases = [];

    public function __construct(SoapClient $client)
    {
        foreach ($client->__getFunctions() as $line) {
            preg_match('/^(list\((.*?)\)|\S+) (\S+?)\(/', $line, $found);
            $this->results[$found[3]] ??= $found[2] ? $this->members($found[2]) : $found[1];
        }
        foreach ($client->__getTypes() as $text) {
            if (preg_match('/^struct (\S+) \{(.*)\}$/s', $text, $found)) {
                $this->structs[$found[1]] = $this->members($found[2]);
            } elseif (preg_match('/^(\S+) ([^\s\[]+)\[(,*)\]/', $text, $found)) {
                $this->arrays[$found[2]] = [$found[1], strlen($found[3]) + 1];
            } elseif (preg_match('/^(\S+) (\S+)$/', $text, $found) && $found[1] !== $found[2]) {
                $this->aliases[$found[2]] = $found[1];
            }
        }
    }

    private function members(string $text): array
    {
        preg_match_all('/([^\s,;]+) \$?([^\s,;]+)/', $text, $found);
        return array_combine($found[2], $found[1]);
    }

    public function __call(string $name, array $arguments)
    {
        if ($name !== $this->operation) {
            return null;
        }
        $this->arguments = $arguments;
        $result = $this->results[$name];
        $make = fn ($type) => $this->value($type, $this->depth);
        return is_array($result) ? array_map($make, $result) : $make($result);
    }

    private function value(string $type, int $depth)
    {
        if (isset($this->arrays[$type])) {
            [$item, $dimensions] = $this->arrays[$type];
            if ($depth <= 0 && $dimensions === 1) {
                return [];
            }
            // An object that stands twice is sent as a reference.
            $first = $this->value($item, $depth - 1);
            $items = [$first, $this->value($item, $depth - 2), $first];
            return $dimensions === 1 ? $items : [$items, array_reverse($items)];
        }
        if (isset($this->structs[$type])) {
            $make = fn ($member) => $this->value($member, $depth - 1);
            return $depth < -3 ? null : (object) array_map($make, $this->structs[$type]);
        }
        return match ($this->aliases[$type] ?? $type) {
            'void' => null,
            'boolean' => (bool) mt_rand(0, 1),
            'byte', 'unsignedByte', 'short', 'unsignedShort' => mt_rand(1, 127),
            'int', 'unsignedInt' => mt_rand(1, 2 ** 31 - 1),
            'long', 'unsignedLong', 'integer', 'positiveInteger', 'nonNegativeInteger' => 2 ** 53 + mt_rand(),
            'negativeInteger', 'nonPositiveInteger' => -mt_rand(1, 2 ** 31),
            'float', 'double' => mt_rand() / 1024,
            'decimal' => mt_rand() . '1234567890.0123456789',
            'dateTime' => '2024-03-01T10:00:00',
            'date' => '2024-02-29',
            'time' => '10:00:00.50Z',
            'duration' => 'P1DT2H',
            'Array' => [1, 'two'],
            'Map' => ['key' => 'value', 'count' => 7],
            'anyURI' => 'urn:example:' . mt_rand(),
            'token', 'normalizedString', 'NMTOKEN', 'language' => 'en',
            default => 'a & b <c> é ' . mt_rand(),
        };
    }
}

// Strings may be binary, and JSON would not tell an object from an array.
function tagged($value)
{
    return match (true) {
        $value instanceof SoapVar => tagged($value->enc_value),
        is_object($value) => ['object' => (object) array_map('tagged', get_object_vars($value))],
        is_array($value) && !array_is_list($value) => ['map' => array_map('tagged', $value)],
        is_array($value) => array_map('tagged', $value),
        is_string($value) => ['bytes' => base64_encode($value)],
        is_float($value) => ['float' => var_export($value, true)],
        default => $value,
    };
}

// A request that the server refuses ends the script, with the fault in the output buffer.
$options = ['cache_wsdl' => WSDL_CACHE_MEMORY];
$service = new Service(new SoapClient($argv[1], $options));
while ($line = fgets(STDIN)) {
    $call = json_decode($line);
    mt_srand(crc32($call->seed));
    [$service->operation, $service->depth, $service->arguments] = [$call->operation, $call->depth, null];
    $server = new SoapServer($argv[1], $options);
    $server->setObject($service);
    ob_start();
    $server->handle($call->envelope);
    $reply = ob_get_clean();
    fwrite(STDOUT, json_encode(['arguments' => tagged($service->arguments), 'reply' => $reply]) . "\n");
}
