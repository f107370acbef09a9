<?php
// Replies in which PHP's SoapServer departs from a literal schema by itself.

function get(): object
{
    $ann = (object) ['name' => 'Ann'];
    return (object) ['billTo' => $ann, 'shipTo' => $ann, 'v' => [1, null, 3], 'guest' => [$ann, $ann]];
}

$server = new SoapServer(getenv('WSDL'), ['cache_wsdl' => WSDL_CACHE_NONE]);
$server->addFunction('get');
$server->handle();
