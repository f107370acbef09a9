<?php
// Calls the WSDL at the URL in argv, in the SOAP version after it, and prints what it got as JSON.
[, $wsdl, $version] = $argv;
$client = new SoapClient($wsdl, [
    'soap_version' => (int) $version,
    'cache_wsdl' => WSDL_CACHE_NONE,
    'features' => SOAP_SINGLE_ELEMENT_ARRAYS,
]);
$got = ['list' => $client->listStock(), 'item' => $client->getStock(['sku' => 'POT-007'])];
foreach (['missing' => 'POT-008', 'invalid' => 'pot'] as $case => $sku) {
    try {
        $client->getStock(['sku' => $sku]);
    } catch (SoapFault $fault) {
        $got[$case] = ['code' => $fault->faultcode, 'problem' => $fault->detail->Problem];
    }
}
echo json_encode($got);
